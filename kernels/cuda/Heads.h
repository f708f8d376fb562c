// The head and the sequence that a block of an attention kernel works on.
#pragma once

#include "kernels/cuda/Device.h"

namespace kiln::cuda {

/// The geometry of an attention. A block's y is its head, and its z is its sequence.
struct Heads {
  /// Each sequence's first row and one past its last.
  const int *spans;
  /// Null, or a value for each row. A row whose value is zero is masked as a key.
  const int *mask;
  int sequences;
  int count;
  int size;
  /// The most rows in a sequence.
  int length;
  int isCausal;
  float scale;
};

struct Head {
  explicit Head(const Heads &all) : all(all) {
    if (blockZ() >= all.sequences)
      return;
    first = all.spans[2L * blockZ()];
    length = all.spans[2 * blockZ() + 1] - first;
  }

  /// This head's columns of this sequence's rows.
  Matrix of(const Matrix &rows) const { return rows.from(first, blockY() * all.size); }

  /// Clamps a row index into the sequence, which has at least one row.
  int clamp(int row) const { return min(row, length - 1); }

  /// One past the last key that any query before `end` attends to.
  int endOfKeys(int end) const { return all.isCausal ? min(end, length) : length; }

  bool sees(int query, int key) const {
    bool isShown = !all.mask || all.mask[first + clamp(key)] > 0;
    return isShown && key < endOfKeys(query + 1);
  }

  const Heads &all;
  int first = 0;
  /// Zero for a sequence that only pads the batch.
  int length = 0;
};

} // namespace kiln::cuda
