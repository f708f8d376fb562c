// Character classes come from frozen tables. Mappings come from utf8proc, with corrections so that
// token ids do not depend on its Unicode version.
#include "runtime/io/tokenizer/Unicode.h"

#include "runtime/base/Error.h"
#include "runtime/io/tokenizer/Utf8.h"

#include <utf8proc.h>

#include <algorithm>
#include <array>
#include <span>

namespace kiln {
namespace {

/// The characters from `first` up to the next run have this general category.
struct CategoryRun {
  char32_t first;
  char name[3];
};

#include "runtime/io/tokenizer/UnicodeRanges.inc"

constexpr CodeRange whitespaceRanges[] = {
    {0x9, 0xD},       {0x20, 0x20},     {0x85, 0x85},     {0xA0, 0xA0},     {0x1680, 0x1680},
    {0x2000, 0x200A}, {0x2028, 0x2029}, {0x202F, 0x202F}, {0x205F, 0x205F}, {0x3000, 0x3000}};

/// Symbols that count as letters.
constexpr CodeRange enclosedLetterRanges[] = {
    {0x24B6, 0x24E9}, {0x1F130, 0x1F149}, {0x1F150, 0x1F169}, {0x1F170, 0x1F189}};

/// The upper-case letters added in Unicode 16 and 17. Each range has the lower case of its first
/// letter.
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

/// Indexes a table's ranges by blocks of 256 characters. Most blocks have at most one range, so a
/// lookup takes a few steps instead of a full binary search.
template <const auto &Ranges>
bool inTable(char32_t code) {
  constexpr size_t blockSize = 256, blocks = std::end(Ranges)[-1].last / blockSize + 1;
  static constexpr auto firstRanges = [] {
    std::array<uint16_t, blocks + 1> indices{};
    for (size_t block = 0, index = 0; block < indices.size(); indices[block++] = index)
      while (index + 1 < std::size(Ranges) && Ranges[index].last < block * blockSize)
        ++index;
    return indices;
  }();
  size_t block = code / blockSize;
  return block < blocks && code >= Ranges[firstRanges[block]].first &&
         inRanges({Ranges + firstRanges[block], Ranges + firstRanges[block + 1] + 1}, code);
}

bool isWordCategory(std::string_view name) {
  return name[0] == 'L' || name[0] == 'M' || name == "Nd" || name == "Nl" || name == "Pc";
}

std::vector<CodeRange> rangesOfCategories(const auto &isWanted) {
  std::vector<CodeRange> ranges;
  for (const CategoryRun *run = categoryRuns; run != std::end(categoryRuns); ++run)
    if (isWanted(run->name))
      ranges.push_back(
          {run->first, run + 1 == std::end(categoryRuns) ? maxCodePoint : run[1].first - 1});
  return ranges;
}

bool inCategories(char32_t code, utf8proc_category_t first, utf8proc_category_t last) {
  utf8proc_category_t category = utf8proc_category(code);
  return category >= first && category <= last;
}

} // namespace

bool isWhitespace(char32_t code) { return inTable<whitespaceRanges>(code); }

bool isControl(char32_t code) {
  if (code >= 0x80)
    return inTable<controlRanges>(code);
  return code == 0x7F || (code < ' ' && code != '\t' && code != '\n' && code != '\r');
}

bool isPunctuation(char32_t code) {
  if (code >= 0x80)
    return inTable<punctuationRanges>(code);
  bool isAlphanumeric =
      (code >= '0' && code <= '9') || ((code | 0x20) >= 'a' && (code | 0x20) <= 'z');
  return code > ' ' && code < 0x7F && !isAlphanumeric;
}

bool isIdeograph(char32_t code) { return inTable<ideographRanges>(code); }

bool isAccent(char32_t code) { return inTable<accentRanges>(code); }

bool isMark(char32_t code) { return inTable<markRanges>(code); }

bool isNumeric(char32_t code) {
  return (code >= '0' && code <= '9') || inTable<numericRanges>(code);
}

bool isCased(char32_t code) {
  return inCategories(code, UTF8PROC_CATEGORY_LU, UTF8PROC_CATEGORY_LT);
}

bool isLetterOrNumber(char32_t code) {
  return inCategories(code, UTF8PROC_CATEGORY_LU, UTF8PROC_CATEGORY_LO) ||
         inCategories(code, UTF8PROC_CATEGORY_ND, UTF8PROC_CATEGORY_NO);
}

std::string_view categoryOf(char32_t code) {
  return {std::ranges::upper_bound(categoryRuns, code, {}, &CategoryRun::first)[-1].name, 2};
}

bool isWordCharacter(char32_t code) {
  bool isJoiner = code == 0x200C || code == 0x200D;
  return isWordCategory(categoryOf(code)) || isJoiner || inRanges(enclosedLetterRanges, code);
}

std::vector<CodeRange> rangesOfProperty(std::string_view name) {
  constexpr std::pair<std::string_view, std::span<const CodeRange>> tables[] = {
      {"White_Space", whitespaceRanges},
      {"Han", hanRanges},
      {"Hiragana", hiraganaRanges},
      {"Katakana", katakanaRanges},
      {"Hangul", hangulRanges}};
  for (auto [tableName, ranges] : tables)
    if (tableName == name)
      return {ranges.begin(), ranges.end()};
  if (name == "Word") {
    std::vector<CodeRange> ranges = rangesOfCategories(isWordCategory);
    ranges.insert(ranges.end(), std::begin(enclosedLetterRanges), std::end(enclosedLetterRanges));
    return ranges;
  }
  std::vector<CodeRange> ranges =
      rangesOfCategories([&](std::string_view category) { return category.starts_with(name); });
  if (name.empty() || ranges.empty())
    throw badInput("the property '{:.40}' is not supported", name);
  return ranges;
}

size_t skipWhitespace(std::string_view text, size_t position) {
  for (size_t next = position; position < text.size() && isWhitespace(readCodePoint(text, next));)
    position = next;
  return position;
}

size_t skipWhitespaceBackwards(std::string_view text, size_t position, size_t limit) {
  while (position > limit) {
    size_t previous = skipCodePointBackwards(text, position), next = previous;
    if (!isWhitespace(readCodePoint(text, next)))
      break;
    position = previous;
  }
  return position;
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

int combiningClass(char32_t code) {
  return inTable<combiningRanges>(code) ? utf8proc_get_property(code)->combining_class : 0;
}

bool isDecomposable(char32_t code) { return inTable<decomposableRanges>(code); }

std::u32string decompose(char32_t code, bool isCompatible) {
  std::array<utf8proc_int32_t, 18> parts; // Unicode guarantees that no decomposition is longer.
  auto options =
      isCompatible ? utf8proc_option_t(UTF8PROC_DECOMPOSE | UTF8PROC_COMPAT) : UTF8PROC_DECOMPOSE;
  auto count = utf8proc_decompose_char(code, parts.data(), parts.size(), options, nullptr);
  return {parts.begin(), parts.begin() + count};
}

bool mayCompose(char32_t code) {
  bool isVowelJamo = code >= 0x1161 && code <= 0x1175,
       isFinalJamo = code >= 0x11A8 && code <= 0x11C2;
  return isVowelJamo || isFinalJamo || isMark(code);
}

std::optional<char32_t> compose(char32_t first, char32_t second) {
  if (!mayCompose(second))
    return std::nullopt;
  std::array pair{static_cast<utf8proc_int32_t>(first), static_cast<utf8proc_int32_t>(second)};
  auto count = utf8proc_normalize_utf32(pair.data(), pair.size(),
                                        utf8proc_option_t(UTF8PROC_COMPOSE | UTF8PROC_STABLE));
  return count == 1 && isDecomposable(pair[0]) ? std::optional<char32_t>(pair[0]) : std::nullopt;
}

static char32_t simpleLowerCase(char32_t code) {
  const auto *run = std::ranges::lower_bound(recentCapitals, code, {},
                                             [](auto &capitals) { return capitals.range.last; });
  if (run != std::end(recentCapitals) && run->range.first <= code)
    return run->lower + code - run->range.first;
  return utf8proc_tolower(code);
}

bool hasLowerCase(char32_t code) { return simpleLowerCase(code) != code; }

std::u32string lowerCase(char32_t code) {
  return code == U'\u0130' ? U"i\u0307" : std::u32string{simpleLowerCase(code)};
}

std::string lowerCase(std::string_view text) {
  std::string lowered;
  for (size_t position = 0; position < text.size();)
    for (char32_t code : lowerCase(readCodePoint(text, position)))
      appendCodePoint(lowered, code);
  return lowered;
}

} // namespace kiln
