// Streams a text file or a pipe as lines of UTF-8.
#pragma once

#include "runtime/base/Files.h"

#include <cstdint>
#include <filesystem>
#include <memory>
#include <optional>

namespace kiln {

constexpr size_t maxLineBytes = 16 << 20;

struct Line {
  /// From 1, counting blank lines too.
  uint64_t number = 0;
  /// Excludes the line ending. Empty if `tooLong`.
  std::string text;
  bool tooLong = false;
};

/// The encoding comes from a byte-order mark, then from the argument, and defaults to UTF-8.
/// Undecodable bytes stay invalid UTF-8, so that the error is reported for their row. CRLF and CR
/// become LF.
class LineReader {
public:
  /// "-" is standard input. `encoding` is a name that iconv knows, or empty.
  explicit LineReader(const std::filesystem::path &path, std::string encoding = "",
                      size_t limit = maxLineBytes);

  /// Returns nullopt at the end of the input. Without `wait`, also if no complete line has arrived.
  std::optional<Line> nextLine(bool wait = true);
  /// Like `nextLine`, but skips blank lines.
  std::optional<Line> next(bool wait = true);

  /// Returns the next non-blank line, or its start if it is too long, without consuming it.
  std::string_view peekLine();
  /// Returns all remaining lines without consuming them. The view is valid until a line is read.
  std::string_view peekAll();

  /// Throws if the file is too large to be held in memory.
  void requireFitsInMemory() const;

  /// For errors: the path, or "standard input".
  const std::string &name() const { return source; }
  bool isRegularFile() const { return fileBytes.has_value(); }

  /// The fraction of a regular file that has been consumed.
  std::optional<double> fractionRead() const;

private:
  bool readBlock(bool wait);
  void chooseEncoding();
  std::string decode();

  std::string source, encoding;
  size_t limit;
  FileDescriptor descriptor;
  std::optional<uint64_t> fileBytes;
  /// The iconv descriptor, or null for UTF-8.
  std::unique_ptr<void, int (*)(void *)> converter{nullptr, nullptr};
  std::string undecoded, buffer;
  /// The current line starts at `lineStart`, and has no line ending before `searched`.
  size_t lineStart = 0, searched = 0;
  uint64_t lineNumber = 0, bytesRead = 0, bytesDecoded = 0;
  bool started = false, ended = false, afterReturn = false, overflowed = false;
};

} // namespace kiln
