// Writes a matrix of fp32 a row at a time, in NumPy's .npy format.
#pragma once

#include "runtime/data/PartialFile.h"

#include <span>

namespace kiln {

class MatrixWriter {
public:
  /// With `resume`, the whole rows of an earlier F.partial are kept.
  MatrixWriter(const std::filesystem::path &path, size_t width, bool resume);

  const std::filesystem::path &partialPath() const { return file.partialPath(); }
  uint64_t rows() const { return count; }

  /// Visits the rows that were kept, in order.
  void forEachKeptRow(const std::function<void(std::span<const float>)> &visit) const;

  void write(std::span<const float> row);

  /// States the number of rows, and gives the file its own name.
  void commit();

private:
  size_t keepWholeRows(std::string_view earlier, const std::filesystem::path &path);

  size_t width;
  uint64_t count = 0;
  PartialFile file;
};

} // namespace kiln
