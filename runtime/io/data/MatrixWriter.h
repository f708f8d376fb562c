// Writes an fp32 matrix row by row, in NumPy's .npy format.
#pragma once

#include "runtime/io/data/PartialFile.h"

#include <cstdio>
#include <memory>
#include <optional>
#include <span>

namespace kiln {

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
