// UTF-8 coding on utf8proc.
#include "runtime/io/tokenizer/Utf8.h"

#include <utf8proc.h>

#include <algorithm>
#include <cstring>

namespace kiln {

char32_t readLongCodePoint(std::string_view text, size_t &position) {
  utf8proc_int32_t code = 0;
  auto length = utf8proc_iterate(reinterpret_cast<const uint8_t *>(text.data()) + position,
                                 text.size() - position, &code);
  position += std::max<utf8proc_ssize_t>(length, 1);
  return length > 0 ? code : U'\uFFFD';
}

bool isValidUtf8(std::string_view text) {
  for (size_t position = 0; position < text.size();)
    if (size_t start = position;
        readCodePoint(text, position) == U'\uFFFD' && position == start + 1)
      return false;
  return true;
}

/// The size of the longest prefix of `text` that could start a valid character, and at least 1.
static size_t brokenCharacterSize(std::string_view text) {
  size_t size = 1;
  for (; size < std::min<size_t>(text.size(), 3); ++size) {
    std::string completed = std::string(text.substr(0, size + 1)) + "\x80\x80";
    size_t end = 0;
    readCodePoint(completed, end);
    if (end <= size)
      break;
  }
  return size;
}

std::string toValidUtf8(std::string_view bytes) {
  std::string text;
  for (size_t position = 0; position < bytes.size();) {
    size_t start = position;
    char32_t code = readCodePoint(bytes, position);
    if (code == U'\uFFFD' && position == start + 1)
      position = start + brokenCharacterSize(bytes.substr(start));
    appendCodePoint(text, code);
  }
  return text;
}

size_t skipPrintableAscii(std::string_view text, size_t position) {
  // A byte is printable if its top bit stays clear both when 1 is added and when ' ' is subtracted.
  constexpr uint64_t ones = 0x0101010101010101;
  for (uint64_t bytes = 0; position + sizeof bytes <= text.size(); position += sizeof bytes) {
    std::memcpy(&bytes, text.data() + position, sizeof bytes);
    if (((bytes + ones) | (bytes - ' ' * ones)) & (0x80 * ones))
      break;
  }
  while (position < text.size() && isPrintableAscii(text[position]))
    ++position;
  return position;
}

EncodedCharacter::EncodedCharacter(char32_t code)
    : size(utf8proc_encode_char(code, reinterpret_cast<uint8_t *>(bytes.data()))) {}

void appendCodePoint(std::string &text, char32_t code) { text += EncodedCharacter(code).view(); }

size_t countCodePoints(std::string_view text) {
  return text.size() - std::ranges::count_if(text, isContinuationByte);
}

static size_t bytesOfCodePoints(std::string_view text, size_t count) {
  size_t position = 0;
  while (position < text.size() && (isContinuationByte(text[position]) || count-- > 0))
    ++position;
  return position;
}

std::string_view sliceCodePoints(std::string_view text, size_t begin, size_t end) {
  text.remove_prefix(bytesOfCodePoints(text, begin));
  return text.substr(0, bytesOfCodePoints(text, end - begin));
}

} // namespace kiln
