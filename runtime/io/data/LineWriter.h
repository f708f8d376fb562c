// Writers for the results of a run: lines of text, and NumPy .npy matrices. A regular file F is
// written as F.partial, so that the run can be resumed. Lines for a stream are written immediately.
#pragma once

#include "runtime/io/data/PartialFile.h"

#include <optional>
#include <string>

namespace kiln {

class LineWriter {
public:
  /// With `resume`, the complete lines of an earlier F.partial are kept.
  explicit LineWriter(const OutputRequest &request = {});

  /// Absent for a stream.
  const std::optional<PartialFile> &partialFile() const { return file; }

  /// Appends a line feed. `rowHash` is the hash of the corresponding input row.
  void write(std::string line, uint64_t rowHash = 0);

  /// Renames F.partial to F.
  void commit();

  bool isRegularFile() const;
  bool isTerminal() const;

private:
  std::filesystem::path path;
  /// Exactly one of these is open.
  std::optional<PartialFile> file;
  FileDescriptor stream;
};

} // namespace kiln
