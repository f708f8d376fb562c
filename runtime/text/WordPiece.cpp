// Splits text into words, and words into pieces.
#include "runtime/text/WordPiece.h"

#include "runtime/text/Unicode.h"
#include "runtime/text/Utf8.h"

#include <algorithm>

namespace kiln {

WordPiece::WordPiece(Vocabulary vocabulary, Settings settings)
    : vocabulary(std::move(vocabulary)), settings(std::move(settings)) {
  for (char32_t code = 0; code < asciiRoles.size(); ++code)
    asciiRoles[code] = roleOf(code);
}

WordPiece::Role WordPiece::roleOf(char32_t code) {
  if (isWhitespace(code))
    return Role::Separator;
  return isPunctuation(code) ? Role::WordOfItsOwn : Role::Letter;
}

/// Fails, perhaps after some pieces, if the vocabulary cannot spell `word`.
bool WordPiece::appendPieces(std::string_view word, std::span<const uint32_t> origins,
                             std::vector<Token> &tokens) const {
  if (word.size() > settings.maxWordLength && countCodePoints(word) > settings.maxWordLength)
    return false;
  std::string continuation;
  for (size_t begin = 0, end = 0; begin < word.size(); begin = end) {
    std::string_view spelling = word.substr(begin, vocabulary.longestSpelling());
    end = begin + spelling.size();
    if (begin > 0)
      spelling = continuation.assign(settings.continuationPrefix).append(spelling);
    std::optional<int32_t> id;
    for (; end > begin; --end, spelling.remove_suffix(1)) {
      if (end == word.size() || !isContinuationByte(word[end]))
        id = vocabulary.find(spelling);
      if (id)
        break;
    }
    if (!id)
      return false;
    tokens.push_back({*id, origins[begin], origins[end - 1] + 1});
  }
  return true;
}

void WordPiece::tokenize(std::string_view text, std::span<const uint32_t> origins,
                         std::vector<Token> &tokens) const {
  auto appendWord = [&](size_t begin, size_t end) {
    size_t count = tokens.size();
    if (appendPieces(text.substr(begin, end - begin), origins.subspan(begin), tokens))
      return;
    tokens.resize(count);
    tokens.push_back({settings.unknownId, origins[begin], origins[end - 1] + 1});
  };

  size_t wordBegin = 0;
  for (size_t next = 0; next < text.size();) {
    size_t position = next;
    auto byte = static_cast<unsigned char>(text[position]);
    Role role = byte < asciiRoles.size() ? asciiRoles[byte] : roleOf(readCodePoint(text, next));
    next = std::max(next, position + 1);
    if (role == Role::Letter)
      continue;
    appendWord(wordBegin, position);
    if (role == Role::WordOfItsOwn)
      appendWord(position, next);
    wordBegin = next;
  }
  appendWord(wordBegin, text.size());
}

} // namespace kiln
