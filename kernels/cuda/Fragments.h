// Tensor core fragments: a warp's 16 rows of a matrix, distributed over its lanes as `mma` expects.
//
// The four lanes of a quad share two rows. Of every group of 8 columns, the i-th lane of a quad
// holds 2i and 2i + 1. To `mma`, quad q has the rows q and q + 8. The rows of a product are
// independent, so we are free to give it 2q and 2q + 1, which can share a hash of the dropout.
#pragma once

#include "kernels/cuda/TensorCores.h"

namespace kiln::cuda {

/// The first (0) or second (1) of this lane's rows.
inline int ownRow(int half) { return lane() / 4 * 2 + half; }

/// The first of this lane's two columns in a group.
inline int ownColumn(int group) { return 8 * group + lane() % 4 * 2; }

inline float sumOverRow(float value) {
  value += exchange(value, 1);
  return value + exchange(value, 2);
}

inline float maxOverRow(float value) {
  value = max(value, exchange(value, 1));
  return max(value, exchange(value, 2));
}

/// Transposes the 4 x 4 words that a quad holds. This converts between a pair of 16-bit columns
/// from each of four groups and one whole group, which a lane can load or store at once.
inline Words transposeQuad(Words words) {
  repeat<4>([&](int i) {
    int bit = 1 + i / 2, low = i % 2 * (3 - bit), high = low + bit;
    bool isHigh = lane() & bit;
    Word received = exchange(isHigh ? words[low] : words[high], bit);
    words[low] = isHigh ? received : words[low];
    words[high] = isHigh ? words[high] : received;
  });
  return words;
}

/// 16 x Columns accumulators in fp32.
template <int Columns>
struct Accumulators {
  /// Calls step(half, column, value, other) for each of this lane's elements of two matrices.
  void zip(Accumulators &other, auto step) {
    repeat<Columns / 8, 4>([&](int group, int i) {
      int half = i / 2;
      step(half, ownColumn(group) + i % 2, values[half][group][i % 2],
           other.values[half][group][i % 2]);
    });
  }

  void forEach(auto step) {
    zip(*this, [&](int half, int column, float &value, float) { step(half, column, value); });
  }

  void scale(float factor) {
    forEach([&](int, int, float &value) { value *= factor; });
  }

  /// Writes the first `rows` rows. The whole warp must call it.
  void store(const Matrix &matrix, int rows) const {
    repeat<2, Columns / 32>([&](int half, int block) {
      int row = ownRow(half);
      const auto *pairs = &values[half][4 * block];
      if (matrix.format == Format::F32) {
        if (row < rows)
          repeat<4>([&](int i) {
            matrix.at<FloatPair>(row, ownColumn(4 * block + i)) = {pairs[i][0], pairs[i][1]};
          });
        return;
      }
      Words words;
      repeat<4>([&](int i) { words[i] = pack(matrix.format, pairs[i][0], pairs[i][1]); });
      words = transposeQuad(words);
      if (row < rows)
        matrix.at<Words>(row, 32 * block + lane() % 4 * 8) = words;
    });
  }

  float values[2][Columns / 8][2] = {};
};

/// 16 x Columns values in a format of the tensor cores: the left operand of an `mma`.
template <int Columns>
struct LhsFragment {
  /// Rounds accumulators, so that the result of one matmul can feed the next.
  LhsFragment(Format format, const Accumulators<Columns> &acc) : format(format) {
    repeat<2, Columns / 8>([&](int half, int group) {
      pairs[half][group] = round(format, acc.values[half][group][0], acc.values[half][group][1]);
    });
  }

  /// Reads `rows` rows and repeats the last one to fill the fragment. It rounds fp32 values. The
  /// whole warp must call it.
  LhsFragment(Format format, const Matrix &matrix, int rows) : format(format) {
    repeat<2, Columns / 32>([&](int half, int block) {
      int row = min(ownRow(half), rows - 1);
      Pair *own = &pairs[half][4 * block];
      if (matrix.format == Format::F32)
        return repeat<4>([&](int i) {
          auto [first, second] = matrix.at<FloatPair>(row, ownColumn(4 * block + i));
          own[i] = round(format, first, second);
        });
      Words words = transposeQuad(matrix.at<Words>(row, 32 * block + lane() % 4 * 8));
      repeat<4>([&](int i) { own[i] = {words[i], 0}; });
    });
  }

  /// The dot product of one of this lane's rows with the same row of another matrix. The whole warp
  /// must call it.
  float dot(const LhsFragment &other, int half) const {
    float sum = 0;
    repeat<Columns / 8>([&](int group) {
      FloatPair own = widen(format, pairs[half][group]);
      FloatPair theirs = widen(format, other.pairs[half][group]);
      sum = fma(own.first, theirs.first, fma(own.second, theirs.second, sum));
    });
    return sumOverRow(sum);
  }

  /// (the `block`-th 16 columns of acc) += (the `step`-th 16 columns of this matrix) · rhs
  template <int Width>
  void multiply(int step, const RhsFragment &rhs, Accumulators<Width> &acc, int block) const {
    repeat<2>([&](int i) {
      int group = 2 * block + i;
      mma(format, &pairs[0][2 * step], &pairs[1][2 * step], rhs.pairs[i], acc.values[0][group],
          acc.values[1][group]);
    });
  }

  Format format;
  Pair pairs[2][Columns / 8];
};

} // namespace kiln::cuda
