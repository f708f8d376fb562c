// Turns the bytes of a user's text file into UTF-8 with plain line ends, a block at a time.
#pragma once

#include <string>
#include <string_view>

namespace kiln {

/// Knows UTF-16 by its byte-order mark or its first zero byte, drops the mark, and turns CRLF and
/// CR into LF. Bytes that spell no text stay invalid, for the parser of their line to report.
class TextDecoder {
public:
  /// `source` names the file in errors.
  explicit TextDecoder(std::string source) : source(std::move(source)) {}

  /// Appends to `text` what is now complete. Empty `bytes` mark the end of the file.
  void decode(std::string_view bytes, std::string &text);

private:
  enum class Coding { Unknown, Utf8, Utf16Little, Utf16Big };

  void detectCoding(bool atEnd);
  std::string takeUtf16(bool atEnd);
  void appendLines(std::string_view decoded, std::string &text);

  std::string source, pending;
  Coding coding = Coding::Unknown;
  bool afterReturn = false;
};

} // namespace kiln
