// UTF-8 coding on utf8proc.
#include "runtime/text/Utf8.h"

#include <utf8proc.h>

#include <algorithm>
#include <array>

namespace kiln {

char32_t readCodePoint(std::string_view text, size_t &position) {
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

/// The bytes at the start of `text` that some character begins with, and at least one.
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

void appendCodePoint(std::string &text, char32_t code) {
  std::array<char, 4> bytes;
  text.append(bytes.data(), utf8proc_encode_char(code, reinterpret_cast<uint8_t *>(bytes.data())));
}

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
