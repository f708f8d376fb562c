// Moves bits through a small accumulator, eight in and six out or the reverse.
#include "runtime/base/Base64.h"

#include <array>
#include <cstdint>

namespace kiln {

static constexpr std::string_view base64Digits =
    "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";

std::string encodeBase64(std::span<const std::byte> bytes) {
  std::string text;
  text.reserve((bytes.size() + 2) / 3 * 4);
  uint32_t bits = 0, bitCount = 0;
  for (std::byte byte : bytes) {
    bits = bits << 8 | std::to_integer<uint32_t>(byte);
    for (bitCount += 8; bitCount >= 6; bitCount -= 6)
      text += base64Digits[bits >> (bitCount - 6) & 63];
  }
  if (bitCount > 0)
    text += base64Digits[bits << (6 - bitCount) & 63];
  return text.append(-text.size() % 4, '=');
}

std::optional<std::string> decodeBase64(std::string_view text) {
  static constexpr auto values = [] {
    std::array<size_t, 256> table{};
    for (size_t letter = 0; letter < table.size(); ++letter)
      table[letter] = base64Digits.find(static_cast<char>(letter));
    return table;
  }();
  std::string bytes;
  uint32_t bits = 0, bitCount = 0;
  for (unsigned char letter : text.substr(0, text.find_last_not_of("=\r\n") + 1)) {
    if (letter == '\r' || letter == '\n')
      continue;
    if (values[letter] == std::string_view::npos)
      return std::nullopt;
    bits = bits << 6 | values[letter];
    bitCount += 6;
    if (bitCount >= 8)
      bytes += static_cast<char>(bits >> (bitCount -= 8));
  }
  if (bitCount == 6)
    return std::nullopt;
  return bytes;
}

} // namespace kiln
