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
/// Unicode punctuation, and all ASCII symbols.
bool isPunctuation(char32_t code);
/// A CJK ideograph.
bool isIdeograph(char32_t code);
/// A non-spacing mark.
bool isAccent(char32_t code);
/// A mark of any kind.
bool isMark(char32_t code);
/// Whether the `Digits` pre-tokenizer treats it as a digit.
bool isNumeric(char32_t code);
/// An upper-case, lower-case or title-case letter.
bool isCased(char32_t code);
bool isLetterOrNumber(char32_t code);
/// The general category as regular expressions see it, such as "Lu".
std::string_view categoryOf(char32_t code);
/// What `\w` matches in Unicode's regular expressions.
bool isWordCharacter(char32_t code);

/// What `\p{name}` matches in a pattern. Throws for a property that has no table.
std::vector<CodeRange> rangesOfProperty(std::string_view name);

/// These skip whitespace forwards or backwards from `position`, and return the new position.
size_t skipWhitespace(std::string_view text, size_t position);
size_t skipWhitespaceBackwards(std::string_view text, size_t position, size_t limit);

/// The size in bytes of the first extended grapheme cluster of `text`.
size_t firstGraphemeSize(std::string_view text);

int combiningClass(char32_t code);
/// Whether it has a canonical or a compatibility decomposition.
bool isDecomposable(char32_t code);
/// `code` must be decomposable.
std::u32string decompose(char32_t code, bool isCompatible);
/// False for a starter that never composes with the preceding character.
bool mayCompose(char32_t code);
/// The primary composite of two characters.
std::optional<char32_t> compose(char32_t first, char32_t second);

bool hasLowerCase(char32_t code);
/// The lower-case mapping, which is two characters for U+0130.
std::u32string lowerCase(char32_t code);
std::string lowerCase(std::string_view text);

} // namespace kiln
