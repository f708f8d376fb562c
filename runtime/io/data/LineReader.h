// Reads a text file or a pipe as lines of UTF-8, as they arrive.
#pragma once

#include "runtime/base/Descriptor.h"

#include <cstdint>
#include <filesystem>
#include <memory>
#include <optional>

namespace kiln {

constexpr size_t maxLineBytes = 16 << 20;

struct Line {
  /// From 1, counting blank lines too.
  uint64_t number = 0;
  /// Without its line end. Empty if `tooLong`.
  std::string text;
  bool tooLong = false;
};

/// The encoding is that of a byte-order mark, or else the given one, or else UTF-8. Bytes that
/// spell no text stay invalid, for the reader of their row to report. CRLF and CR become LF.
class LineReader {
public:
  /// "-" is standard input. `encoding` is a name that iconv knows, or empty.
  explicit LineReader(const std::filesystem::path &path, std::string encoding = "",
                      size_t limit = maxLineBytes);

  /// Nothing at the end of the input or, unless `wait`, while no whole line has arrived.
  std::optional<Line> nextLine(bool wait = true);
  /// The same, but it skips blank lines.
  std::optional<Line> next(bool wait = true);

  /// The next line that is not blank, or the start of one that is too long. It stays unread.
  std::string_view peekLine();
  /// All that is unread, in whole lines. It stays unread, and the view lasts until a line is read.
  std::string_view peekAll();

  /// Throws if the file is too large to be held in memory.
  void requireHoldable() const;

  /// For errors: the path, or "standard input".
  const std::string &name() const { return source; }
  bool isRegularFile() const { return fileBytes.has_value(); }

  /// The share of a regular file that the lines so far make up.
  std::optional<double> fractionRead() const;

private:
  bool readBlock(bool wait);
  void chooseEncoding();
  std::string decode();

  std::string source, encoding;
  size_t limit;
  Descriptor descriptor;
  std::optional<uint64_t> fileBytes;
  /// iconv's, or null for UTF-8.
  std::unique_ptr<void, int (*)(void *)> converter{nullptr, nullptr};
  std::string undecoded, buffer;
  /// The current line starts at `lineStart`, and holds no line end before `searched`.
  size_t lineStart = 0, searched = 0;
  uint64_t lineNumber = 0, bytesRead = 0, bytesDecoded = 0;
  bool started = false, ended = false, afterReturn = false, overflowed = false;
};

} // namespace kiln
