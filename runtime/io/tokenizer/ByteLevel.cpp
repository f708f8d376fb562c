// Matches `'s|'t|'re|'ve|'m|'ll|'d| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)|\s+` in one pass.
#include "runtime/io/tokenizer/ByteLevel.h"

#include "runtime/io/tokenizer/Unicode.h"

#include <algorithm>
#include <array>
#include <utility>

namespace kiln {
namespace {

enum class CharacterClass : uint8_t { Letter, Number, Space, Symbol };

CharacterClass classOf(char32_t code) {
  char group = categoryOf(code).front();
  if (group == 'L' || group == 'N')
    return group == 'L' ? CharacterClass::Letter : CharacterClass::Number;
  return isWhitespace(code) ? CharacterClass::Space : CharacterClass::Symbol;
}

constexpr std::array<CharacterClass, 128> asciiClasses = [] {
  std::array<CharacterClass, 128> classes;
  classes.fill(CharacterClass::Symbol);
  for (char letter = 'a'; letter <= 'z'; ++letter)
    classes[letter] = classes[letter - 'a' + 'A'] = CharacterClass::Letter;
  for (char digit = '0'; digit <= '9'; ++digit)
    classes[digit] = CharacterClass::Number;
  for (char space : std::string_view(" \t\n\v\f\r"))
    classes[space] = CharacterClass::Space;
  return classes;
}();

CharacterClass readClass(std::string_view text, size_t &position) {
  char32_t code = readCodePoint(text, position);
  return code < asciiClasses.size() ? asciiClasses[code] : classOf(code);
}

/// Printable Latin-1 bytes map to themselves, and the others to the code points from 256 on.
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

void encodeByteLevel(AlignedText &text, std::span<ByteRange> words) {
  std::string encoded(2 * text.text.size(), '\0');
  std::vector<uint32_t> origins(encoded.size());
  size_t position = 0, size = 0;
  // Returns the new offset of `end`. Every character is below U+0800, so it takes one byte or two.
  auto encodeUpTo = [&, bytes = text.text.data(), oldOrigins = text.origins.data(),
                     out = encoded.data(), newOrigins = origins.data()](size_t end) {
    for (; position < end; ++position) {
      char32_t code = byteCharacters[static_cast<uint8_t>(bytes[position])];
      if (code >= 0x80) {
        newOrigins[size] = oldOrigins[position];
        out[size++] = static_cast<char>(0xC0 | code >> 6);
        code = 0x80 | (code & 0x3F);
      }
      newOrigins[size] = oldOrigins[position];
      out[size++] = static_cast<char>(code);
    }
    return size;
  };
  for (ByteRange &word : words)
    word = {encodeUpTo(word.begin), encodeUpTo(word.end)};
  checkGrowth(text.originalSize, encodeUpTo(text.text.size()));
  encoded.resize(size);
  origins.resize(size);
  text.text = std::move(encoded);
  text.origins = std::move(origins);
}

std::optional<std::string> decodeByteLevelToken(std::string_view tokenText) {
  std::string bytes;
  for (size_t position = 0; position < tokenText.size();) {
    const auto *found = std::ranges::find(byteCharacters, readCodePoint(tokenText, position));
    if (found == byteCharacters.end())
      return std::nullopt;
    bytes += static_cast<char>(found - byteCharacters.begin());
  }
  return bytes;
}

} // namespace kiln
