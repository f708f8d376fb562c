// Writes lines at once to standard output, or to a file F that grows as F.partial.
#pragma once

#include "runtime/data/PartialFile.h"

#include <optional>
#include <string>

namespace kiln {

class LineWriter {
public:
  /// An empty path or "-" is standard output, and a device or a named pipe is written directly.
  /// With `resume`, the whole lines of an earlier F.partial are kept.
  LineWriter(const std::filesystem::path &path, bool resume);
  LineWriter(const LineWriter &) = delete;
  LineWriter &operator=(const LineWriter &) = delete;
  ~LineWriter();

  /// Adds the line end.
  void write(std::string line);

  /// Gives the file its own name.
  void commit();

  bool isRegularFile() const;
  bool isTerminal() const;

private:
  std::filesystem::path path;
  /// One of the two.
  std::optional<PartialFile> file;
  int stream = -1;
};

} // namespace kiln
