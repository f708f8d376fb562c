// Matches `'s|'t|'re|'ve|'m|'ll|'d| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)|\s+` in one pass.
#include "runtime/text/ByteLevel.h"

#include "runtime/text/Unicode.h"
#include "runtime/text/Utf8.h"

#include <algorithm>
#include <array>
#include <utility>

namespace kiln {
namespace {

enum class CharacterClass { Letter, Number, Space, Sign };

CharacterClass readClass(std::string_view text, size_t &position) {
  auto byte = static_cast<unsigned char>(text[position]);
  char32_t code = byte < 0x80 ? (++position, byte) : readCodePoint(text, position);
  if (isLetter(code))
    return CharacterClass::Letter;
  if (isNumber(code))
    return CharacterClass::Number;
  return isWhitespace(code) ? CharacterClass::Space : CharacterClass::Sign;
}

/// A byte that Latin-1 prints stands for itself, and the others take the codes from 256 on.
constexpr std::array<char32_t, 256> byteCharacters = [] {
  std::array<char32_t, 256> codes{};
  char32_t spare = 256;
  for (char32_t byte = 0; byte < 256; ++byte)
    codes[byte] = (byte > ' ' && byte <= '~') || (byte > 0xA0 && byte != 0xAD) ? byte : spare++;
  return codes;
}();

} // namespace

size_t firstWordSize(std::string_view text) {
  if (text.front() == '\'')
    for (std::string_view contraction : {"'s", "'t", "'re", "'ve", "'m", "'ll", "'d"})
      if (text.starts_with(contraction))
        return contraction.size();

  size_t last = text.front() == ' ' && text.size() > 1 ? 1 : 0, end = last;
  CharacterClass kind = readClass(text, end);
  for (size_t next = end; end < text.size() && readClass(text, next) == kind;)
    last = std::exchange(end, next);
  // The last of several spaces is left to the next word.
  return kind == CharacterClass::Space && end < text.size() && last > 0 ? last : end;
}

std::string spellByte(uint8_t byte) {
  std::string spelling;
  appendCodePoint(spelling, byteCharacters[byte]);
  return spelling;
}

std::optional<std::string> bytesOfSpelling(std::string_view spelling) {
  std::string bytes;
  for (size_t position = 0; position < spelling.size();) {
    const auto *found = std::ranges::find(byteCharacters, readCodePoint(spelling, position));
    if (found == byteCharacters.end())
      return std::nullopt;
    bytes += static_cast<char>(found - byteCharacters.begin());
  }
  return bytes;
}

} // namespace kiln
