// The properties of characters, as the `tokenizers` library sees them.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace kiln {

constexpr char32_t maxCodePoint = 0x10FFFF;

struct CodeRange {
  char32_t first, last;
};

inline bool isSurrogate(char32_t code) { return code >= 0xD800 && code <= 0xDFFF; }

/// Unicode's White_Space.
bool isWhitespace(char32_t code);
/// What BERT deletes: control, format and private-use characters, and U+FFFD.
bool isControl(char32_t code);
/// Unicode's punctuation, and all of ASCII's signs.
bool isPunctuation(char32_t code);
/// A CJK ideograph.
bool isIdeograph(char32_t code);
/// A non-spacing mark.
bool isAccent(char32_t code);
/// A mark of any kind.
bool isMark(char32_t code);
/// What the pre-tokenizer `Digits` takes for a digit.
bool isNumeric(char32_t code);
/// A capital, small or title-case letter.
bool isCased(char32_t code);
bool isLetterOrNumber(char32_t code);
/// The general category that patterns see, such as "Lu".
std::string_view categoryOf(char32_t code);
/// What `\w` matches in Unicode's regular expressions.
bool isWordCharacter(char32_t code);

/// What `\p{name}` matches in a pattern. Throws for a property that has no table.
std::vector<CodeRange> rangesOfProperty(std::string_view name);

/// The end of the whitespace that starts at `position`, and the start of that which ends there.
size_t skipWhitespace(std::string_view text, size_t position);
size_t skipWhitespaceBackwards(std::string_view text, size_t position, size_t limit);

/// The bytes of the extended grapheme cluster that starts `text`.
size_t firstGraphemeSize(std::string_view text);

int combiningClass(char32_t code);
/// Whether it has a canonical or a compatibility decomposition.
bool isDecomposable(char32_t code);
/// For a character that is decomposable.
std::u32string decompose(char32_t code, bool isCompatible);
/// False for a starter that never joins the character before it.
bool mayCompose(char32_t code);
/// The primary composite of two characters.
std::optional<char32_t> compose(char32_t first, char32_t second);

bool hasLowerCase(char32_t code);
/// The lower case, which for one letter is two characters.
std::u32string lowerCase(char32_t code);
std::string lowerCase(std::string_view text);

} // namespace kiln
