// Matches added tokens with their rules on words and whitespace.
#include "runtime/io/tokenizer/AddedTokens.h"

#include "runtime/io/tokenizer/Unicode.h"
#include "runtime/io/tokenizer/Utf8.h"

#include <algorithm>

namespace kiln {

static char32_t codePointAt(std::string_view text, size_t position) {
  return readCodePoint(text, position);
}

static bool touchesWord(std::string_view text, size_t begin, size_t end) {
  return (begin > 0 && isWordCharacter(codePointAt(text, skipCodePointBackwards(text, begin)))) ||
         (end < text.size() && isWordCharacter(codePointAt(text, end)));
}

void AddedTokenMatcher::add(AddedToken token) {
  if (token.content.empty())
    return;
  isEmpty = false;
  auto &list = tokens[static_cast<unsigned char>(token.content.front())];
  auto place = std::ranges::upper_bound(list, token.content.size(), std::greater(),
                                        [](const AddedToken &t) { return t.content.size(); });
  list.insert(place, std::move(token));
}

const AddedToken *AddedTokenMatcher::longestAt(std::string_view text) const {
  for (const AddedToken &token : tokens[static_cast<unsigned char>(text.front())])
    if (text.starts_with(token.content))
      return &token;
  return nullptr;
}

std::vector<AddedTokenMatcher::Segment> AddedTokenMatcher::split(std::string_view text) const {
  std::vector<Segment> segments;
  size_t covered = 0;
  for (size_t position = 0; !isEmpty && position < text.size();) {
    const AddedToken *token = longestAt(text.substr(position));
    if (!token) {
      ++position;
      continue;
    }
    size_t begin = position, end = position + token->content.size();
    position = end;
    if ((skipsSpecial && token->special) || (token->singleWord && touchesWord(text, begin, end)))
      continue;
    if (token->stripsLeft)
      begin = std::max(skipWhitespaceBackwards(text, begin, covered), covered);
    if (token->stripsRight)
      end = skipWhitespace(text, end);
    // The previous token has already absorbed all of this one as whitespace.
    if (begin >= end)
      continue;
    if (covered < begin)
      segments.push_back({covered, begin, std::nullopt});
    segments.push_back({begin, end, token->id});
    covered = end;
  }
  if (covered < text.size())
    segments.push_back({covered, text.size(), std::nullopt});
  return segments;
}

} // namespace kiln
