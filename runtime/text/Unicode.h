// The properties of characters, as the `tokenizers` library sees them.
#pragma once

#include <string>
#include <string_view>

namespace kiln {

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
/// A capital, small or title-case letter.
bool isCased(char32_t code);
bool isLetterOrNumber(char32_t code);
/// `\p{L}` and `\p{N}`, in the pattern that cuts text into words for byte-level BPE.
bool isLetter(char32_t code);
bool isNumber(char32_t code);
/// What `\w` matches in Unicode's regular expressions.
bool isWordCharacter(char32_t code);

/// The bytes of the extended grapheme cluster that starts `text`.
size_t firstGraphemeSize(std::string_view text);

int combiningClass(char32_t code);
/// The canonical decomposition.
std::u32string decompose(char32_t code);
/// The lower case, which for one letter is two characters.
std::u32string lowerCase(char32_t code);
std::string lowerCase(std::string_view text);

} // namespace kiln
