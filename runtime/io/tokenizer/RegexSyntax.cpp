// Translates Oniguruma's syntax to PCRE2's. Character classes are expanded to ranges, so that they
// do not depend on PCRE2's Unicode version. Only known constructs are accepted, because many have
// different meanings in the two syntaxes.
#include "runtime/base/Error.h"
#include "runtime/io/tokenizer/Regex.h"
#include "runtime/io/tokenizer/Unicode.h"
#include "runtime/io/tokenizer/Utf8.h"

#include <algorithm>
#include <charconv>
#include <fmt/format.h>
#include <utility>

namespace kiln {
namespace {

/// A set of code points, for the character classes of patterns.
class CharacterSet {
public:
  CharacterSet() = default;
  /// The ranges may overlap, and be in any order.
  explicit CharacterSet(std::vector<CodeRange> ranges);

  CharacterSet operator|(const CharacterSet &other) const;
  CharacterSet operator~() const;

  bool isAscii() const { return ranges.empty() || ranges.back().last < 0x80; }

  /// Formats the set as a PCRE2 character class.
  std::string toPcre2() const;

private:
  /// Sorted, and neither overlapping nor adjacent.
  std::vector<CodeRange> ranges;
};

CharacterSet::CharacterSet(std::vector<CodeRange> given) {
  std::ranges::sort(given, {}, &CodeRange::first);
  for (CodeRange range : given) {
    if (ranges.empty() || range.first > ranges.back().last + 1)
      ranges.push_back(range);
    ranges.back().last = std::max(ranges.back().last, range.last);
  }
}

CharacterSet CharacterSet::operator|(const CharacterSet &other) const {
  std::vector<CodeRange> both = ranges;
  both.insert(both.end(), other.ranges.begin(), other.ranges.end());
  return CharacterSet(std::move(both));
}

CharacterSet CharacterSet::operator~() const {
  CharacterSet gaps;
  char32_t next = 0;
  for (CodeRange range : ranges) {
    if (next < range.first)
      gaps.ranges.push_back({next, range.first - 1});
    next = range.last + 1;
  }
  if (next <= maxCodePoint)
    gaps.ranges.push_back({next, maxCodePoint});
  return gaps;
}

std::string CharacterSet::toPcre2() const {
  // PCRE2 may try the ranges one by one, so the wide ones, such as the ideographs, come first.
  std::vector<CodeRange> widestFirst = ranges;
  std::ranges::sort(widestFirst, std::greater(),
                    [](CodeRange range) { return range.last - range.first; });
  std::string members;
  for (auto [first, last] : widestFirst) {
    // A range must not start or end at a surrogate, which valid text never contains.
    uint32_t from = isSurrogate(first) ? 0xE000 : first, to = isSurrogate(last) ? 0xD7FF : last;
    if (from == to)
      members += fmt::format("\\x{{{:X}}}", from);
    else if (from < to)
      members += fmt::format("\\x{{{:X}}}-\\x{{{:X}}}", from, to);
  }
  return members.empty() ? "[^\\x{0}-\\x{10FFFF}]" : "[" + members + "]";
}

/// The tokenizers of popular models stay below a tenth of these.
constexpr size_t maxPatternBytes = 16 << 10, maxTranslationBytes = 4 << 20, maxPatternDepth = 64;

class RegexTranslator {
public:
  explicit RegexTranslator(std::string_view pattern) : rest(pattern) {}

  std::string translate() {
    ignoresCase = consume("(?i)");
    std::string body = readAlternatives(0);
    if (!rest.empty())
      throw unsupported("a ')' that closes no group");
    return ignoresCase ? "(?i)" + body : body;
  }

private:
  static Error unsupported(std::string_view construct) {
    return badInput("{} is not supported", construct);
  }

  bool consume(std::string_view text) {
    bool found = rest.starts_with(text);
    rest.remove_prefix(found ? text.size() : 0);
    return found;
  }

  char32_t take() {
    if (rest.empty())
      throw badInput("it ends too early");
    size_t size = 0;
    char32_t code = readCodePoint(rest, size);
    rest.remove_prefix(size);
    return code;
  }

  std::string_view takeUpTo(char closing) {
    std::string_view inside = rest.substr(0, rest.find(closing));
    rest.remove_prefix(inside.size());
    take();
    return inside;
  }

  /// Reads up to the end of the pattern or of the current group.
  std::string readAlternatives(size_t depth) {
    std::string text;
    while (!rest.empty() && rest.front() != ')') {
      if (consume("|")) {
        text += '|';
        lastLetter = 0;
      } else {
        text += readRepeats(readAtom(depth));
      }
      if (text.size() > maxTranslationBytes)
        throw unsupported("a pattern with so many character classes");
    }
    return text;
  }

  std::string readAtom(size_t depth) {
    if (depth > maxPatternDepth)
      throw unsupported("nesting this deep");
    if (consume("("))
      return readGroup(depth + 1);
    for (std::string_view same : {".", "^", "$", "\\A", "\\z", "\\Z"})
      if (consume(same))
        return std::string(same);
    if (consume("\\b"))
      return fmt::format("(?(?<={0})(?!{0})|(?={0}))", wordCharacters(false).toPcre2());
    if (consume("["))
      return readClass(depth + 1).toPcre2();
    if (std::optional<CharacterSet> set = readClassEscape(false))
      return set->toPcre2();
    if (std::string_view("*+?{").find(rest.front()) != std::string_view::npos)
      throw unsupported(fmt::format("a '{}' that repeats nothing", rest.front()));
    return formatLiteral(readCharacter());
  }

  std::string readGroup(size_t depth) {
    std::string opening = "(?:";
    bool ignoredCase = ignoresCase;
    if (consume("?")) {
      constexpr std::string_view kinds[] = {":", "i:", "=", "!", "<=", "<!", ">"};
      const auto *kind = std::ranges::find_if(kinds, [&](auto text) { return consume(text); });
      if (kind == std::end(kinds))
        throw unsupported(fmt::format("the group '(?{:.2}'", rest));
      ignoresCase |= *kind == "i:";
      opening = fmt::format("(?{}", *kind);
    }
    std::string body = readAlternatives(depth);
    take();
    ignoresCase = ignoredCase;
    return opening + body + ")";
  }

  /// In Oniguruma, `{n,m}+` and `{n}?` are two nested quantifiers, and `{,m}` means `{0,m}`.
  std::string readRepeats(std::string atom) {
    for (bool isRepeated = false;; isRepeated = true) {
      std::string repeat;
      if (consume("{")) {
        std::string_view bounds = takeUpTo('}');
        if (bounds.find_first_not_of("0123456789,") != std::string_view::npos ||
            bounds.find_first_not_of(',') == std::string_view::npos ||
            std::ranges::count(bounds, ',') > 1)
          throw unsupported("a '{' that starts no repeat");
        repeat = fmt::format("{{{}{}}}", bounds.front() == ',' ? "0" : "", bounds);
        if (bounds.find(',') != std::string_view::npos && consume("?"))
          repeat += '?';
      }
      for (std::string_view same : {"*?", "*+", "*", "+?", "++", "+", "??", "?+", "?"})
        if (repeat.empty() && consume(same))
          repeat = same;
      if (repeat.empty())
        return atom;
      if (isRepeated)
        atom = fmt::format("(?:{})", atom);
      atom += repeat;
    }
  }

  /// Reads a character class whose '[' has been consumed.
  CharacterSet readClass(size_t depth) {
    if (depth > maxPatternDepth)
      throw unsupported("nesting this deep");
    bool isNegated = consume("^");
    CharacterSet members, excluded;
    do {
      if (rest.starts_with("[:"))
        throw unsupported("a POSIX bracket");
      if (consume("&&"))
        excluded = excluded | ~std::exchange(members, {});
      members = members | readClassMember(depth);
    } while (!consume("]"));
    members = ~(~members | excluded);
    if (ignoresCase && (isNegated || !members.isAscii()))
      throw unsupported("a negated or non-ASCII class that ignores case");
    return isNegated ? ~members : members;
  }

  CharacterSet readClassMember(size_t depth) {
    if (consume("["))
      return readClass(depth + 1);
    if (std::optional<CharacterSet> set = readClassEscape(true))
      return *set;
    char32_t first = readCharacter(), last = first;
    if (!rest.starts_with("-]") && consume("-"))
      last = readCharacter();
    if (last < first)
      throw unsupported("a range that runs backwards");
    return CharacterSet({{first, last}});
  }

  /// Outside brackets, Oniguruma counts Latin-1's superscripts and fractions as word characters.
  static CharacterSet wordCharacters(bool isInClass) {
    CharacterSet words(rangesOfProperty("Word"));
    return isInClass ? words : words | CharacterSet({{0xB2, 0xB3}, {0xB9, 0xB9}, {0xBC, 0xBE}});
  }

  std::optional<CharacterSet> readClassEscape(bool isInClass) {
    if (rest.size() < 2 || rest[0] != '\\' ||
        std::string_view("dDsSwWhHpP").find(rest[1]) == std::string_view::npos)
      return std::nullopt;
    char letter = static_cast<char>(rest[1] | 0x20);
    bool isNegated = rest[1] != letter;
    rest.remove_prefix(2);
    std::string_view name = letter == 'd' ? "Nd" : letter == 's' ? "White_Space" : "";
    if (letter == 'p' && consume("{")) {
      isNegated ^= consume("^");
      name = takeUpTo('}');
    }
    if (ignoresCase && letter == 'p')
      throw unsupported("a property that ignores case");
    CharacterSet set = letter == 'h' ? CharacterSet({{'0', '9'}, {'A', 'F'}, {'a', 'f'}})
                       : letter == 'w' || name == "Word" ? wordCharacters(isInClass)
                                                         : CharacterSet(rangesOfProperty(name));
    return isNegated ? ~set : set;
  }

  char32_t readCharacter() {
    if (!consume("\\"))
      return take();
    if (consume("x{"))
      return parseHexadecimal(takeUpTo('}'));
    char32_t code = take();
    if (code == 'x' || code == 'u') {
      std::string_view digits = rest.substr(0, code == 'x' ? 2 : 4);
      rest.remove_prefix(digits.size());
      char32_t value = parseHexadecimal(digits);
      if (code == 'x' && value >= 0x80)
        throw unsupported("a byte escape past ASCII");
      return value;
    }
    if (size_t at = std::u32string_view(U"tnvfrae").find(code); at != std::u32string_view::npos)
      return "\t\n\v\f\r\a\x1B"[at];
    if (code < 0x80 && isLetterOrNumber(code))
      throw unsupported(fmt::format("the escape '\\{}'", static_cast<char>(code)));
    return code;
  }

  static char32_t parseHexadecimal(std::string_view digits) {
    uint32_t value = 0;
    auto [end, error] = std::from_chars(digits.begin(), digits.end(), value, 16);
    if (error != std::errc() || end != digits.end() || value > maxCodePoint || isSurrogate(value))
      throw unsupported("an escape that names no character");
    return value;
  }

  /// Oniguruma also folds one character into two, such as "ß" into "ss". PCRE2 does not.
  std::string formatLiteral(char32_t code) {
    constexpr std::string_view foldedPairs[] = {"ss", "st", "ff", "fi", "fl"};
    char letter = ignoresCase ? static_cast<char>(code | 0x20) : '\0';
    std::string pair{std::exchange(lastLetter, letter), letter};
    if (ignoresCase && (code >= 0x80 || std::ranges::count(foldedPairs, pair) > 0))
      throw unsupported("text that ignores case and is not ASCII, or has a ligature");
    return fmt::format("\\x{{{:X}}}", static_cast<uint32_t>(code));
  }

  std::string_view rest;
  bool ignoresCase = false;
  char lastLetter = 0;
};

} // namespace

std::string translateRegex(std::string_view pattern) {
  if (pattern.size() > maxPatternBytes)
    throw badInput("it is longer than the limit of {} bytes", maxPatternBytes);
  return RegexTranslator(pattern).translate();
}

} // namespace kiln
