// WordPiece tries the longest candidate for each piece first.
#include "runtime/io/tokenizer/SubwordModel.h"

namespace kiln {

WordPiece::WordPiece(const Step &settings, Vocabulary tokens)
    : SubwordModel(settings, std::move(tokens)),
      maxWordLength(settings.get<uint64_t>("max_input_chars_per_word", 100)) {
  prefix = settings.get<std::string>("continuing_subword_prefix", "##");
  auto unknown = settings.get<std::string>("unk_token", "[UNK]");
  unknownId = vocabulary.find(unknown);
  if (!unknownId)
    throw badInput("{}: the vocabulary lacks the token '{:.80}'", settings.source(), unknown);
}

/// Returns false if the vocabulary cannot encode the word. Some pieces may have been appended by
/// then.
bool WordPiece::appendPieces(const SplitText &text, ByteRange range, TokenList &list) const {
  std::string_view word = text.view(range);
  if (word.size() > maxWordLength && countCodePoints(word) > maxWordLength)
    return false;
  std::string continuation;
  for (size_t begin = 0, end = 0; begin < word.size(); begin = end) {
    std::string_view tokenText = word.substr(begin, vocabulary.maxTokenBytes());
    size_t marked = begin > 0 ? prefix.size() : 0;
    if (marked > 0)
      tokenText = continuation.assign(prefix).append(tokenText);
    tokenText = tokenText.substr(0, std::max(vocabulary.longestPrefixBound(tokenText), marked));
    end = begin + tokenText.size() - marked;
    std::optional<int32_t> id;
    for (; end > begin; --end, tokenText.remove_suffix(1)) {
      if (end == word.size() || !isContinuationByte(word[end]))
        id = vocabulary.find(tokenText);
      if (id)
        break;
    }
    if (!id)
      return false;
    list.add(*id, text, {range.begin + begin, range.begin + end});
  }
  return true;
}

void WordPiece::tokenize(const SplitText &text, TokenList &list) const {
  for (ByteRange word : text.words) {
    size_t count = list.tokens.size();
    if (!appendPieces(text, word, list)) {
      list.tokens.resize(count);
      list.add(requireUnknownId(), text, word);
    }
    ++list.words;
  }
}

} // namespace kiln
