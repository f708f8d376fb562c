// Reads the lines of a file or a pipe as they arrive, in bounded memory.
#pragma once

#include "runtime/data/TextDecoder.h"

#include <cstdint>
#include <filesystem>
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

/// Skips blank lines. TextDecoder says which encodings it reads.
class LineReader {
public:
  /// "-" is standard input.
  explicit LineReader(const std::filesystem::path &path, size_t limit = maxLineBytes);
  LineReader(const LineReader &) = delete;
  LineReader &operator=(const LineReader &) = delete;
  ~LineReader();

  /// Nothing at the end of the input or, unless `wait`, while no whole line has arrived.
  std::optional<Line> next(bool wait = true);

  /// For errors: the path, or "standard input".
  const std::string &name() const { return source; }

  /// The share of a regular file that the lines so far make up.
  std::optional<double> fractionRead() const;

  /// Whether `path` names the regular file that is being read.
  bool reads(const std::filesystem::path &path) const;

private:
  bool readBlock(bool wait);

  std::string source;
  size_t limit;
  int descriptor;
  TextDecoder decoder;
  std::string buffer;
  /// The current line starts at `lineStart`, and holds no line end before `searched`.
  size_t lineStart = 0, searched = 0;
  uint64_t lineNumber = 0, fileBytes = 0, bytesRead = 0, bytesDecoded = 0;
  bool ended = false, overflowed = false;
};

} // namespace kiln
