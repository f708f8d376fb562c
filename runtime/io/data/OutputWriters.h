// Writers for the results of a run: lines of text, and NumPy .npy matrices. A regular file F is
// written as F.partial, so that the run can be resumed. Lines for a stream are written immediately.
#pragma once

#include "runtime/io/data/PartialFile.h"

#include <cstdio>
#include <memory>
#include <optional>
#include <span>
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

/// Writes an fp32 matrix row by row, in NumPy's .npy format.
class NpyWriter {
public:
  /// With `resume`, the complete rows of an earlier F.partial are kept.
  NpyWriter(const OutputRequest &request, size_t width);

  /// Absent for a stream.
  const std::optional<PartialFile> &partialFile() const { return file; }

  /// Whether a row kept from the earlier run is NaN, which marks a bad input row.
  bool isKeptRowMissing(uint64_t index) const;

  /// `rowHash` is the hash of the corresponding input row.
  void write(std::span<const float> row, uint64_t rowHash);

  /// Writes the final row count into the header, and renames F.partial to F.
  void commit();

private:
  std::filesystem::path path;
  size_t width;
  uint64_t count = 0;
  std::optional<PartialFile> file;
  /// The header comes first and holds the row count, so rows for a stream are buffered in a
  /// temporary file.
  std::unique_ptr<std::FILE, int (*)(std::FILE *)> spool{nullptr, std::fclose};
  FileDescriptor stream, kept;
};

} // namespace kiln
