// Unigram runs a Viterbi search over each word. Pieces are looked up by hash, because building a
// trie of 250,000 pieces would take longer than most runs spend on tokenizing.
#include "runtime/io/tokenizer/SubwordModel.h"

#include <algorithm>

namespace kiln {

static constexpr double unknownPenalty = 10;

Unigram::Unigram(const Step &settings, Pieces pieces)
    : SubwordModel(settings, std::move(pieces.vocabulary)), scores(std::move(pieces.scores)),
      unknownScore(std::ranges::min(scores) - unknownPenalty) {
  unknownId = settings.find<int32_t>("unk_id");
  if (unknownId && (*unknownId < 0 || *unknownId >= std::ssize(scores)))
    throw settings.invalidValue("unk_id", "an id of the vocabulary");
  unknownPiece = unknownId.value_or(Vocabulary::maxId + 1);
  if (settings.get("byte_fallback", false))
    enableByteFallback();
}

void Unigram::findBestPaths(std::string_view word, std::vector<Path> &paths) const {
  paths.assign(word.size() + 1, {});
  for (size_t begin = 0, next = 0; begin < word.size(); begin = next) {
    next = skipCodePoint(word, begin);
    auto offer = [&](size_t end, int32_t id, double score) {
      score += paths[begin].score;
      if (paths[end].id < 0 || score > paths[end].score)
        paths[end] = {score, begin, id};
    };
    size_t last = std::min(word.size(), std::max(next, begin + vocabulary.maxTokenBytes()));
    for (size_t end = next; end <= last; ++end) {
      if (end < word.size() && isContinuationByte(word[end]))
        continue;
      if (std::optional<int32_t> id = vocabulary.find(word.substr(begin, end - begin)))
        offer(end, *id, scores[*id]);
      else if (end == next)
        offer(end, unknownPiece, unknownScore);
    }
  }
}

/// Appends tokens in reverse, because the best path is traced from right to left.
void Unigram::appendUnknown(const SplitText &text, ByteRange range, TokenList &list) const {
  std::string_view bytes = text.view(range);
  if (std::optional<int32_t> id = vocabulary.find(bytes))
    list.add(*id, text, range);
  else if (!hasByteTokens(bytes))
    list.add(requireUnknownId(), text, range, /*inVocabulary=*/false);
  else
    for (size_t index = bytes.size(); index > 0; --index)
      list.add(idOfByte(bytes[index - 1]), text, range);
}

void Unigram::tokenize(const SplitText &text, TokenList &list) const {
  std::vector<Path> paths;
  for (ByteRange word : text.words) {
    findBestPaths(text.view(word), paths);
    size_t first = list.tokens.size();
    for (size_t end = word.size(), begin = 0; end > 0; end = begin) {
      int32_t id = paths[end].id;
      begin = paths[end].begin;
      // Consecutive unknown characters are fused into one token.
      while (id == unknownPiece && paths[begin].id == id)
        begin = paths[begin].begin;
      ByteRange range{word.begin + begin, word.begin + end};
      id == unknownPiece ? appendUnknown(text, range, list) : list.add(id, text, range);
    }
    std::ranges::reverse(std::span(list.tokens).subspan(first));
    ++list.words;
  }
}

} // namespace kiln
