// Finds a sequence's elements in a padded tensor that an imported model takes or returns.
#pragma once

#include "runtime/pef/Signature.h"

#include <span>

namespace kiln {

/// A port holds each sequence as rows, one for each step of the Length axis or else just one. A row
/// has the elements of all Static axes. In the tensor, the Batch and Length axes may lie anywhere
/// among those, so a row is split into runs. Without a Batch axis, all sequences share the tensor.
class OperandLayout {
public:
  OperandLayout(const pef::OperandT &operand, pef::BatchSize size);

  /// The elements in one row.
  size_t width() const { return rowWidth; }
  /// The rows of a sequence of this many tokens.
  size_t rowsOf(size_t tokens) const {
    return length ? pef::extentOf(*length, {.length = static_cast<int64_t>(tokens)}) : 1;
  }
  /// Whether the rows are the tokens themselves.
  bool hasTokenRows() const { return length && length->offset() == 0 && length->divisor() == 1; }

  /// Calls `visit(place, done, size)` for the runs that make up `count` of a sequence's elements
  /// from `first` on. A run starts at `place` in the tensor, and after `done` of those elements.
  template <typename Visit>
  void forEachRun(size_t sequence, size_t first, size_t count, const Visit &visit) const {
    size_t start = sequence * batchStride;
    if (isContiguous)
      return visit(start + first, size_t{0}, count);
    for (size_t done = 0, size = 0; done < count; done += size) {
      size_t row = (first + done) / rowWidth, column = (first + done) % rowWidth;
      size_t place = start + row * lengthStride + column % runSize;
      size = std::min(runSize - column % runSize, count - done);
      column /= runSize;
      for (auto [extent, stride] : outerAxes) {
        place += column % extent * stride;
        column /= extent;
      }
      visit(place, done, size);
    }
  }

  /// Copies a sequence's elements from `first` on out of the tensor.
  template <typename T>
  void gather(const T *tensor, size_t sequence, size_t first, std::span<T> values) const {
    forEachRun(sequence, first, values.size(), [&](size_t place, size_t done, size_t size) {
      std::copy_n(tensor + place, size, values.data() + done);
    });
  }

  void scatter(std::span<const float> values, size_t sequence, size_t first, float *tensor) const {
    forEachRun(sequence, first, values.size(), [&](size_t place, size_t done, size_t size) {
      std::copy_n(values.data() + done, size, tensor + place);
    });
  }

private:
  const pef::Axis *length;
  size_t rowWidth = 1, runSize = 1, batchStride = 0, lengthStride = 0;
  /// The extent and the stride of each Static axis outside a run, the innermost first.
  std::vector<std::pair<size_t, size_t>> outerAxes;
  /// Whether a whole sequence is one run.
  bool isContiguous;
};

} // namespace kiln
