// Walks and builds UTF-8 text that is known to be valid, as all that a JSON parser gives is.
#pragma once

#include <cstddef>
#include <string>
#include <string_view>

namespace kiln {

inline bool isContinuationByte(char byte) { return (byte & 0xC0) == 0x80; }

/// The two functions here that take any bytes. The second puts U+FFFD for each broken character.
bool isValidUtf8(std::string_view text);
std::string toValidUtf8(std::string_view bytes);

/// The code point at `position`, which moves past it.
char32_t readCodePoint(std::string_view text, size_t &position);

void appendCodePoint(std::string &text, char32_t code);

size_t countCodePoints(std::string_view text);

/// Python's `text[begin:end]`.
std::string_view sliceCodePoints(std::string_view text, size_t begin, size_t end);

} // namespace kiln
