// Classes come from frozen tables and mappings from utf8proc, corrected so that token ids do not
// depend on the Unicode version of the utf8proc at hand.
#include "runtime/text/Unicode.h"

#include "runtime/text/Utf8.h"

#include <utf8proc.h>

#include <algorithm>
#include <array>
#include <span>

namespace kiln {
namespace {

struct CodeRange {
  char32_t first, last;
};

#include "runtime/text/UnicodeRanges.inc"

constexpr CodeRange whitespaceRanges[] = {
    {0x9, 0xD},       {0x20, 0x20},     {0x85, 0x85},     {0xA0, 0xA0},     {0x1680, 0x1680},
    {0x2000, 0x200A}, {0x2028, 0x2029}, {0x202F, 0x202F}, {0x205F, 0x205F}, {0x3000, 0x3000}};

/// Scripts whose letters gained decompositions after Unicode 9.
constexpr CodeRange undecomposedRanges[] = {{0x105C0, 0x105FF},
                                            {0x11380, 0x113FF},
                                            {0x11900, 0x1195F},
                                            {0x16100, 0x1613F},
                                            {0x16D40, 0x16D7F}};

/// The capitals of Unicode 16 and 17, each run with the lower case of its first.
constexpr struct {
  CodeRange range;
  char32_t lower;
} recentCapitals[] = {{{0x1C89, 0x1C89}, 0x1C8A},    {{0xA7CB, 0xA7CB}, 0x264},
                      {{0xA7CC, 0xA7CC}, 0xA7CD},    {{0xA7CE, 0xA7CE}, 0xA7CF},
                      {{0xA7D2, 0xA7D2}, 0xA7D3},    {{0xA7D4, 0xA7D4}, 0xA7D5},
                      {{0xA7DA, 0xA7DA}, 0xA7DB},    {{0xA7DC, 0xA7DC}, 0x19B},
                      {{0x10D50, 0x10D65}, 0x10D70}, {{0x16EA0, 0x16EB8}, 0x16EBB}};

bool inRanges(std::span<const CodeRange> ranges, char32_t code) {
  auto found = std::ranges::lower_bound(ranges, code, {}, &CodeRange::last);
  return found != ranges.end() && found->first <= code;
}

bool inCategories(char32_t code, utf8proc_category_t first, utf8proc_category_t last) {
  utf8proc_category_t category = utf8proc_category(code);
  return category >= first && category <= last;
}

} // namespace

bool isWhitespace(char32_t code) { return inRanges(whitespaceRanges, code); }

bool isControl(char32_t code) {
  if (code >= 0x80)
    return inRanges(controlRanges, code);
  return code == 0x7F || (code < ' ' && code != '\t' && code != '\n' && code != '\r');
}

bool isPunctuation(char32_t code) {
  if (code >= 0x80)
    return inRanges(punctuationRanges, code);
  return code > ' ' && code < 0x7F && !isLetterOrNumber(code);
}

bool isIdeograph(char32_t code) { return inRanges(ideographRanges, code); }

bool isAccent(char32_t code) { return inRanges(accentRanges, code); }

bool isCased(char32_t code) {
  return inCategories(code, UTF8PROC_CATEGORY_LU, UTF8PROC_CATEGORY_LT);
}

bool isLetterOrNumber(char32_t code) {
  return inCategories(code, UTF8PROC_CATEGORY_LU, UTF8PROC_CATEGORY_LO) ||
         inCategories(code, UTF8PROC_CATEGORY_ND, UTF8PROC_CATEGORY_NO);
}

bool isLetter(char32_t code) {
  return code < 0x80 ? (code | 0x20) >= 'a' && (code | 0x20) <= 'z' : inRanges(letterRanges, code);
}

bool isNumber(char32_t code) {
  return code < 0x80 ? code >= '0' && code <= '9' : inRanges(numberRanges, code);
}

size_t firstGraphemeSize(std::string_view text) {
  size_t end = 0;
  utf8proc_int32_t state = 0;
  for (char32_t last = readCodePoint(text, end); end < text.size();) {
    size_t after = end;
    char32_t next = readCodePoint(text, after);
    if (utf8proc_grapheme_break_stateful(last, next, &state))
      break;
    last = next;
    end = after;
  }
  return end;
}

bool isWordCharacter(char32_t code) {
  constexpr CodeRange joinersAndEnclosedLetters[] = {{0x200C, 0x200D},
                                                     {0x24B6, 0x24E9},
                                                     {0x1F130, 0x1F149},
                                                     {0x1F150, 0x1F169},
                                                     {0x1F170, 0x1F189}};
  return inCategories(code, UTF8PROC_CATEGORY_LU, UTF8PROC_CATEGORY_NL) ||
         utf8proc_category(code) == UTF8PROC_CATEGORY_PC ||
         inRanges(joinersAndEnclosedLetters, code);
}

int combiningClass(char32_t code) {
  return inRanges(combiningRanges, code) ? utf8proc_get_property(code)->combining_class : 0;
}

std::u32string decompose(char32_t code) {
  if (inRanges(undecomposedRanges, code))
    return {code};
  std::array<utf8proc_int32_t, 4> parts; // Unicode promises no longer canonical decomposition.
  auto count =
      utf8proc_decompose_char(code, parts.data(), parts.size(), UTF8PROC_DECOMPOSE, nullptr);
  return {parts.begin(), parts.begin() + count};
}

std::u32string lowerCase(char32_t code) {
  if (code == U'\u0130')
    return U"i\u0307";
  for (auto [range, lower] : recentCapitals)
    if (code >= range.first && code <= range.last)
      return {static_cast<char32_t>(lower + code - range.first)};
  return {static_cast<char32_t>(utf8proc_tolower(code))};
}

std::string lowerCase(std::string_view text) {
  std::string lowered;
  for (size_t position = 0; position < text.size();)
    for (char32_t code : lowerCase(readCodePoint(text, position)))
      appendCodePoint(lowered, code);
  return lowered;
}

} // namespace kiln
