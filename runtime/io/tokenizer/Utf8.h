// Decodes and encodes UTF-8. The text must be valid, as all strings from the JSON parser are.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>

namespace kiln {

inline bool isContinuationByte(char byte) { return (byte & 0xC0) == 0x80; }

/// Only these two functions accept invalid UTF-8. The second replaces each invalid sequence with
/// U+FFFD.
bool isValidUtf8(std::string_view text);
std::string toValidUtf8(std::string_view bytes);

inline bool isPrintableAscii(char byte) { return byte >= ' ' && byte <= '~'; }

char32_t readLongCodePoint(std::string_view text, size_t &position);

/// Decodes the code point at `position`, and advances `position` past it.
inline char32_t readCodePoint(std::string_view text, size_t &position) {
  auto lead = static_cast<uint8_t>(text[position]);
  if (lead < 0x80)
    return text[position++];
  // Two-byte characters have a fast path, because byte-level BPE uses only one- and two-byte
  // characters.
  if (lead < 0xC2 || lead > 0xDF || position + 1 == text.size() ||
      !isContinuationByte(text[position + 1]))
    return readLongCodePoint(text, position);
  position += 2;
  return (lead & 0x1F) << 6 | (text[position - 1] & 0x3F);
}

/// The end of the code point that starts at `position`.
inline size_t skipCodePoint(std::string_view text, size_t position) {
  do
    ++position;
  while (position < text.size() && isContinuationByte(text[position]));
  return position;
}

/// The start of the code point that ends at `position`, which is not zero.
inline size_t skipCodePointBackwards(std::string_view text, size_t position) {
  do
    --position;
  while (position > 0 && isContinuationByte(text[position]));
  return position;
}

/// The first byte from `position` on that is not printable ASCII, or the end.
size_t skipPrintableAscii(std::string_view text, size_t position);

class EncodedCharacter {
public:
  explicit EncodedCharacter(char32_t code);
  std::string_view view() const { return {bytes.data(), size}; }

private:
  std::array<char, 4> bytes;
  uint8_t size;
};

void appendCodePoint(std::string &text, char32_t code);

size_t countCodePoints(std::string_view text);

/// Python's `text[begin:end]`.
std::string_view sliceCodePoints(std::string_view text, size_t begin, size_t end);

} // namespace kiln
