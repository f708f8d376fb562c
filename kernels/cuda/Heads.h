// The head and the sequence that a block of an attention kernel works on.
#pragma once

#include "kernels/cuda/Device.h"

namespace kiln::cuda {

/// The geometry of an attention.
struct Heads {
  /// Each sequence's first row and one past its last, in order from row 0. If it is null, there are
  /// `sequences` rows in all, each `spanRows` of which count as a sequence, and all have the same
  /// `length` keys.
  const int *spans;
  /// Null, or a value for each row. A row whose value is zero is masked as a key.
  const int *mask;
  int sequences;
  int spanRows;
  int count;
  /// The heads that share a head of keys and values.
  int group;
  int size;
  /// The most rows in a sequence.
  int length;
  int isCausal;
  /// The greatest distance from a query to its keys, or -1.
  int window;
  float scale;
};

struct Head {
  /// A block's y is its head, and its z is its sequence.
  explicit Head(const Heads &all) : Head(all, blockZ(), blockY()) {}

  Head(const Heads &all, int sequence, int index) : all(all), index(index) {
    if (!all.spans) {
      first = sequence * all.spanRows;
      length = all.sequences - min(first, all.sequences);
      length = min(length, all.spanRows);
    } else if (sequence < all.sequences) {
      first = all.spans[2L * sequence];
      length = all.spans[2 * sequence + 1] - first;
    }
  }

  /// This head's columns of this sequence's rows.
  Matrix of(const Matrix &rows) const { return rows.from(first, index * all.size); }
  /// The same for keys or values, which other heads or other sequences may share.
  Matrix keysOf(const Matrix &rows) const {
    return rows.from(all.spans ? first : 0, index / all.group * all.size);
  }
  int countKeys() const { return all.spans ? length : all.length; }

  /// The index of a row in a tensor of [rows, heads].
  Offset indexOf(int row) const { return Offset{first + clamp(row)} * all.count + index; }

  /// Clamps a row index into the sequence, which has at least one row.
  int clamp(int row) const { return min(row, length - 1); }

  bool hasWindow() const { return all.window >= 0; }
  /// The first row in the window of `row`, and one past the last in that of any row before `end`.
  int beginOfWindow(int row) const { return hasWindow() ? row - min(row, all.window) : 0; }
  int endOfWindow(int end) const { return hasWindow() ? min(end + all.window, length) : length; }

  /// One past the last key that any query before `end` attends to.
  int endOfKeys(int end) const { return all.isCausal ? min(end, length) : endOfWindow(end); }

  bool sees(int query, int key) const {
    bool isShown = !all.mask || all.mask[first + clamp(key)] > 0;
    return isShown && key < endOfKeys(query + 1) && (!hasWindow() || key >= beginOfWindow(query));
  }

  const Heads &all;
  int index;
  int first = 0;
  /// Zero for a sequence that only pads the batch.
  int length = 0;
};

} // namespace kiln::cuda
