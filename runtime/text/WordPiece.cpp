// Splits text into words, and words into pieces.
#include "runtime/text/WordPiece.h"

#include "runtime/text/Unicode.h"
#include "runtime/text/Utf8.h"

#include <algorithm>

namespace kiln {

WordPiece::WordPiece(Vocabulary vocabulary, Settings settings)
    : SubwordModel(std::move(vocabulary)), settings(std::move(settings)) {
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
                             TokenList &list) const {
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
    list.add(*id, origins, begin, end);
  }
  return true;
}

void WordPiece::tokenize(std::string_view text, std::span<const uint32_t> origins,
                         TokenList &list) const {
  auto appendWord = [&](size_t begin, size_t end) {
    size_t count = list.tokens.size();
    if (!appendPieces(text.substr(begin, end - begin), origins.subspan(begin), list)) {
      list.tokens.resize(count);
      list.add(settings.unknownId, origins, begin, end);
    }
    list.words += begin < end;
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

std::string cleanUpSpaces(std::string text) {
  for (std::string_view spaced :
       {" .", " ?", " !", " ,", " ' ", " n't", " 'm", " 's", " 've", " 're"}) {
    std::string_view joined = spaced.substr(1, spaced.find_last_not_of(' '));
    for (size_t at = text.find(spaced); at != std::string::npos;
         at = text.find(spaced, at + joined.size()))
      text.replace(at, spaced.size(), joined);
  }
  return text;
}

std::string WordPiece::join(std::span<const std::string> spellings) const {
  std::string text;
  for (const std::string &spelling : spellings) {
    if (&spelling == spellings.data())
      text += cleanUpSpaces(spelling);
    else if (spelling.starts_with(settings.continuationPrefix))
      text += cleanUpSpaces(spelling.substr(settings.continuationPrefix.size()));
    else
      text += cleanUpSpaces(" " + spelling);
  }
  return text;
}

} // namespace kiln
