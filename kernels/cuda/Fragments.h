// Tensor core fragments: a warp's 16 rows of a matrix, distributed over its lanes as `mma` expects.
//
// The four lanes of quad q hold the rows q and q + 8. Of every 8 columns, the i-th lane of a quad
// holds 2i and 2i + 1.
#pragma once

#include "kernels/cuda/Tiles.h"

namespace kiln::cuda {

constexpr int warpRows = 16;

/// The first (0) or second (1) of this lane's rows.
inline int ownRow(int half) { return lane() / 4 + 8 * half; }
/// The first of this lane's two columns in a group of 8.
inline int ownColumn(int group) { return 8 * group + lane() % 4 * 2; }

inline float sumOverRow(float value) {
  value += exchange(value, 1);
  return value + exchange(value, 2);
}

inline float maxOverRow(float value) {
  value = max(value, exchange(value, 1));
  return max(value, exchange(value, 2));
}

/// 16 x Columns accumulators in fp32.
template <int Columns>
struct Accumulators {
  /// Calls step(half, group, first, second) for each of this lane's pairs of columns.
  void forEachPair(auto step) {
    repeat<Columns / 4>([&](int i) {
      int group = i / 2, half = i % 2;
      step(half, group, values[group][2 * half], values[group][2 * half + 1]);
    });
  }

  /// Calls step(half, column, value, other) for each of this lane's elements of two matrices.
  void zip(Accumulators &other, auto step) {
    repeat<Columns / 2>([&](int i) {
      int group = i / 4, index = i % 4;
      step(index / 2, ownColumn(group) + index % 2, values[group][index],
           other.values[group][index]);
    });
  }

  void forEach(auto step) {
    zip(*this, [&](int half, int column, float &value, float) { step(half, column, value); });
  }

  /// Writes the first `rows` rows, each times its factor.
  void store(const Matrix &matrix, int rows, const float (&factors)[2]) {
    forEachPair([&](int half, int group, float first, float second) {
      if (ownRow(half) < rows)
        matrix.writePair(ownRow(half), ownColumn(group), first * factors[half],
                         second * factors[half]);
    });
  }

  float values[Columns / 8][4] = {};
};

/// 16 x Columns values in a 16-bit format: the left operand of an `mma`.
template <int Columns>
struct LhsFragment {
  /// Rounds accumulators, so that the result of one matmul can feed the next.
  LhsFragment(Format format, Accumulators<Columns> &acc) : format(format) {
    acc.forEachPair([&](int half, int group, float first, float second) {
      at(half, group) = pack(format, first, second);
    });
  }

  /// Reads `rows` rows and repeats the last one to fill the fragment. It rounds fp32 values.
  LhsFragment(Format format, const Matrix &matrix, int rows) : format(format) {
    repeat<Columns / 4>([&](int i) {
      int group = i / 2, half = i % 2, row = min(ownRow(half), rows - 1);
      if (matrix.format == Format::F32) {
        auto [first, second] = matrix.at<FloatPair>(row, ownColumn(group));
        at(half, group) = pack(format, first, second);
      } else {
        at(half, group) = matrix.at<Word>(row, ownColumn(group));
      }
    });
  }

  /// The dot product of one of this lane's rows with the same row of another matrix. The whole warp
  /// must call it.
  float dot(LhsFragment &other, int half) {
    float sum = 0;
    repeat<Columns / 8>([&](int group) {
      FloatPair own = unpack(format, at(half, group));
      FloatPair theirs = unpack(format, other.at(half, group));
      sum = fma(own.first, theirs.first, fma(own.second, theirs.second, sum));
    });
    return sumOverRow(sum);
  }

  Word &at(int half, int group) { return pairs[group / 2][group % 2 * 2 + half]; }

  /// acc += (the `step`-th 16 columns of this matrix) · (a 16 x 8 matrix).
  void multiply(int step, Word upper, Word lower, float (&acc)[4]) const {
    const Word(&own)[4] = pairs[step];
#define KILN_MMA(type)                                                                             \
  asm volatile("mma.sync.aligned.m16n8k16.row.col.f32." type "." type ".f32 "                      \
               "{%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"                   \
               : "+f"(acc[0]), "+f"(acc[1]), "+f"(acc[2]), "+f"(acc[3])                            \
               : "r"(own[0]), "r"(own[1]), "r"(own[2]), "r"(own[3]), "r"(upper), "r"(lower))
    // NOLINTNEXTLINE(bugprone-branch-clone): the instructions differ.
    if (format == Format::Bf16)
      KILN_MMA("bf16");
    else
      KILN_MMA("f16");
#undef KILN_MMA
  }

  Format format;
  Word pairs[Columns / 16][4];
};

/// lhs · (the first Rows rows of the tile)ᵀ
template <int Rows, int Size>
Accumulators<Rows> multiplyTransposed(const LhsFragment<Size> &lhs, Tile<Size> tile) {
  Accumulators<Rows> acc;
  Tile<Size> own = tile.from(lane() % 8 + lane() / 16 * 8, lane() / 8 % 2 * 8);
  repeat<Size / 16>([&](int step) {
    repeat<Rows / 16>([&](int block) {
      RhsFragment rhs = own.from(16 * block, 16 * step).load();
      lhs.multiply(step, rhs[0], rhs[1], acc.values[2 * block]);
      lhs.multiply(step, rhs[2], rhs[3], acc.values[2 * block + 1]);
    });
  });
  return acc;
}

/// acc += lhs · (the first Rows rows of the tile)
template <int Rows, int Size>
void multiplyAccumulate(Accumulators<Size> &acc, const LhsFragment<Rows> &lhs, Tile<Size> tile) {
  Tile<Size> own = tile.from(lane() % 16, lane() / 16 * 8);
  repeat<Rows / 16>([&](int step) {
    repeat<Size / 16>([&](int block) {
      RhsFragment rhs = own.from(16 * step, 16 * block).loadTransposed();
      lhs.multiply(step, rhs[0], rhs[1], acc.values[2 * block]);
      lhs.multiply(step, rhs[2], rhs[3], acc.values[2 * block + 1]);
    });
  });
}

} // namespace kiln::cuda
