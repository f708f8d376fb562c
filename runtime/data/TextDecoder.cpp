// Detects and converts a text file's encoding.
#include "runtime/data/TextDecoder.h"

#include "runtime/base/Error.h"
#include "runtime/text/Utf8.h"

#include <utility>

namespace kiln {

void TextDecoder::detectCoding(bool atEnd) {
  using namespace std::string_view_literals;
  // No line that holds a request is shorter, so waiting for these bytes delays no answer.
  if (pending.size() < 4 && !atEnd && !pending.ends_with("}\n"))
    return;
  for (auto [start, format] : {std::pair{"\xFF\xFE\0\0"sv, "UTF-32"},
                               {"\0\0\xFE\xFF"sv, "UTF-32"},
                               {"\x1F\x8B"sv, "compressed with gzip"},
                               {"PK\3\4"sv, "a zip archive or a spreadsheet"},
                               {"\xD0\xCF\x11\xE0"sv, "a spreadsheet"}})
    if (pending.starts_with(start))
      throw badInput("'{}' is {}; save it as plain UTF-8 text", source, format);
  if (pending.starts_with("PAR1"))
    throw badInput(
        "'{0}' is a Parquet file, which Kiln does not read; export it with\n  python -c "
        "\"import datasets; datasets.Dataset.from_parquet('{0}').to_json('data.jsonl')\"",
        source);
  for (auto [mark, marked] : {std::pair{"\xEF\xBB\xBF"sv, Coding::Utf8},
                              {"\xFF\xFE"sv, Coding::Utf16Little},
                              {"\xFE\xFF"sv, Coding::Utf16Big}}) {
    if (pending.starts_with(mark)) {
      pending.erase(0, mark.size());
      coding = marked;
      return;
    }
  }
  coding = Coding::Utf8;
  if (pending.size() >= 2 && (pending[0] == 0) != (pending[1] == 0))
    coding = pending[0] == 0 ? Coding::Utf16Big : Coding::Utf16Little;
}

std::string TextDecoder::takeUtf16(bool atEnd) {
  auto unitAt = [&](size_t position) -> char32_t {
    bool big = coding == Coding::Utf16Big;
    return static_cast<uint8_t>(pending[position + big]) |
           static_cast<uint8_t>(pending[position + !big]) << 8;
  };
  constexpr char neverInUtf8 = '\xFF';
  std::string decoded;
  size_t position = 0;
  for (; position + 2 <= pending.size(); position += 2) {
    char32_t code = unitAt(position);
    if (code >> 10 == 0xD800 >> 10) {
      if (position + 4 > pending.size())
        break;
      if (char32_t low = unitAt(position + 2); low >> 10 == 0xDC00 >> 10) {
        code = 0x10000 + ((code & 0x3FF) << 10) + (low & 0x3FF);
        position += 2;
      }
    }
    if (code >= 0xD800 && code < 0xE000)
      decoded += neverInUtf8;
    else
      appendCodePoint(decoded, code);
  }
  pending.erase(0, position);
  if (atEnd && !pending.empty())
    decoded += neverInUtf8;
  return decoded;
}

void TextDecoder::appendLines(std::string_view decoded, std::string &text) {
  while (!decoded.empty()) {
    if (afterReturn && decoded.front() == '\n')
      decoded.remove_prefix(1);
    size_t end = decoded.find('\r');
    text += decoded.substr(0, end);
    afterReturn = end != std::string_view::npos;
    if (!afterReturn)
      return;
    text += '\n';
    decoded.remove_prefix(end + 1);
  }
}

void TextDecoder::decode(std::string_view bytes, std::string &text) {
  pending += bytes;
  if (coding == Coding::Unknown)
    detectCoding(bytes.empty());
  if (coding == Coding::Utf8)
    appendLines(std::exchange(pending, {}), text);
  else if (coding != Coding::Unknown)
    appendLines(takeUtf16(bytes.empty()), text);
}

} // namespace kiln
