// Writes lines at once to a stream, or to a file F that grows as F.partial.
#pragma once

#include "runtime/io/data/PartialFile.h"

#include <optional>
#include <string>

namespace kiln {

class LineWriter {
public:
  /// With `resume`, the whole lines of an earlier F.partial are kept.
  explicit LineWriter(const OutputRequest &request = {});

  /// Absent for a stream.
  const std::optional<PartialFile> &partialFile() const { return file; }

  /// Adds the line end. `rowHash` is that of the input row that the line answers.
  void write(std::string line, uint64_t rowHash = 0);

  /// Gives the file its own name.
  void commit();

  bool isRegularFile() const;
  bool isTerminal() const;

private:
  std::filesystem::path path;
  /// One of the two.
  std::optional<PartialFile> file;
  Descriptor stream;
};

} // namespace kiln
