// Viterbi's search over each word. Pieces are looked up by hash, since a trie of a quarter of a
// million would take longer to build than most runs spend on text.
#include "runtime/text/Unigram.h"

#include "runtime/text/Unicode.h"
#include "runtime/text/Utf8.h"

#include <algorithm>

namespace kiln {

static constexpr std::string_view wordMark = "▁";
static constexpr double unknownPenalty = 10;

Unigram::Unigram(Vocabulary vocabulary, std::vector<double> pieceScores, Settings settings)
    : SubwordModel(std::move(vocabulary)), scores(std::move(pieceScores)), settings(settings),
      unknownScore(std::ranges::min(scores) - unknownPenalty) {}

void Unigram::findBestPaths(std::string_view word, std::vector<Path> &paths) const {
  paths.assign(word.size() + 1, {});
  for (size_t begin = 0, next = 0; begin < word.size(); begin = next) {
    readCodePoint(word, next);
    auto offer = [&](size_t end, int32_t id, double score) {
      score += paths[begin].score;
      if (paths[end].id < 0 || score > paths[end].score)
        paths[end] = {score, begin, id};
    };
    size_t last = std::min(word.size(), std::max(next, begin + vocabulary.longestSpelling()));
    for (size_t end = next; end <= last; ++end) {
      if (end < word.size() && isContinuationByte(word[end]))
        continue;
      if (std::optional<int32_t> id = vocabulary.find(word.substr(begin, end - begin)))
        offer(end, *id, scores[*id]);
      else if (end == next)
        offer(end, settings.unknownId, unknownScore);
    }
  }
}

void Unigram::appendWord(std::string_view word, std::span<const uint32_t> origins,
                         std::vector<Path> &paths, TokenList &list) const {
  findBestPaths(word, paths);
  size_t first = list.tokens.size();
  for (size_t end = word.size(), begin = 0; end > 0; end = begin) {
    int32_t id = paths[end].id;
    begin = paths[end].begin;
    // Unknown characters in a row make one token.
    while (id == settings.unknownId && paths[begin].id == id)
      begin = paths[begin].begin;
    if (id == settings.unknownId)
      id = vocabulary.find(word.substr(begin, end - begin)).value_or(id);
    list.add(id, origins, begin, end);
  }
  std::ranges::reverse(std::span(list.tokens).subspan(first));
  list.words += !word.empty();
}

void Unigram::tokenize(std::string_view text, std::span<const uint32_t> origins,
                       TokenList &list) const {
  std::string word;
  std::vector<uint32_t> wordOrigins;
  std::vector<Path> paths;
  auto endWord = [&] {
    appendWord(word, wordOrigins, paths, list);
    word.clear();
    wordOrigins.clear();
  };
  for (size_t begin = 0, end = 0; begin < text.size(); begin = end) {
    char32_t code = readCodePoint(text, end);
    bool isDropped = settings.dropsWhitespace && (code <= ' ' || code > '~') && isWhitespace(code);
    bool isMark = code == ' ' || code == U'▁';
    if (isDropped || isMark)
      endWord();
    if (isDropped)
      continue;
    bool wantsMark =
        settings.prefix == Prefix::All || (settings.prefix == Prefix::First && origins[begin] == 0);
    if (isMark || (word.empty() && wantsMark))
      word += wordMark;
    if (!isMark)
      word += text.substr(begin, end - begin);
    wordOrigins.resize(word.size(), origins[begin]);
  }
  endWord();
}

std::string Unigram::join(std::span<const std::string> spellings) const {
  std::string text;
  for (const std::string &spelling : spellings) {
    bool dropsMarks = &spelling == spellings.data() && settings.prefix != Prefix::None;
    std::string_view rest = spelling;
    for (size_t at = rest.find(wordMark); at != std::string_view::npos; at = rest.find(wordMark)) {
      text.append(rest.substr(0, at)).append(dropsMarks ? "" : " ");
      rest.remove_prefix(at + wordMark.size());
    }
    text += rest;
  }
  return text;
}

} // namespace kiln
