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
