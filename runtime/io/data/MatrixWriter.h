// Writes a matrix of fp32 a row at a time, in NumPy's .npy format.
#pragma once

#include "runtime/io/data/PartialFile.h"

#include <cstdio>
#include <memory>
#include <optional>
#include <span>

namespace kiln {

class MatrixWriter {
public:
  /// With `resume`, the whole rows of an earlier F.partial are kept.
  MatrixWriter(const OutputRequest &request, size_t width);

  /// Absent for a stream.
  const std::optional<PartialFile> &partialFile() const { return file; }

  /// Whether a row that was kept is the NaN of a bad input row.
  bool isKeptRowMissing(uint64_t index) const;

  /// `rowHash` is that of the input row.
  void write(std::span<const float> row, uint64_t rowHash);

  /// States the number of rows, and gives the file its own name.
  void commit();

private:
  std::filesystem::path path;
  size_t width;
  uint64_t count = 0;
  std::optional<PartialFile> file;
  /// The header has the number of rows, so those for a stream wait in a temporary file.
  std::unique_ptr<std::FILE, int (*)(std::FILE *)> waiting{nullptr, std::fclose};
  Descriptor stream, kept;
};

} // namespace kiln
