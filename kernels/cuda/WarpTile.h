// Tiles for `mma`, with which each warp multiplies by itself. Every GPU has it.
#pragma once

#include "kernels/cuda/Fragments.h"
#include "kernels/cuda/Tiles.h"

namespace kiln::cuda {

/// A tile's rows from `first` on. Each is followed by its note, which also puts the same column of
/// 8 consecutive rows in different banks.
template <int Size>
struct WarpTile {
  static constexpr int size = Size;
  /// The columns whose scores are in registers at once. With more, fewer blocks are resident.
  static constexpr int forwardSlice = 32, backwardSlice = 16;
  static constexpr bool warpsAreIndependent = true;

  /// A barrier is all that `ldmatrix` needs.
  static void publishWrites() {}

  /// A left operand that all slices use stays in registers.
  static LhsFragment<Size> hold(const LhsFragment<Size> &lhs, Word /*shared*/, int /*index*/) {
    return lhs;
  }

  Word addressOf(int row, int column) const {
    return start + (first + row) * (tileBytes(Size, format) / tileRows) + column * bytesOf(format);
  }
  Word addressOfNote(int row) const { return addressOf(row, Size); }

  /// The 16 x 16 values from this position on.
  RhsFragment load(int row, int column) const {
    RhsFragment rhs;
    if (format == Format::F32) {
      repeat<2, 2>([&](int n, int k) {
        int own = row + 8 * k + lane() % 4 * 2, at = column + 8 * n + lane() / 4;
        rhs.pairs[n][k] = round(format, read(own, at), read(own + 1, at));
      });
      return rhs;
    }
    // Lanes 8i to 8i + 7 supply the addresses of the rows of the i-th matrix of 8 x 8.
    asm volatile("ldmatrix.sync.aligned.m8n8.x4.trans.shared.b16 {%0, %1, %2, %3}, [%4];"
                 : "=r"(rhs.pairs[0][0].first), "=r"(rhs.pairs[0][1].first),
                   "=r"(rhs.pairs[1][0].first), "=r"(rhs.pairs[1][1].first)
                 : "r"(addressOf(row + lane() % 16, column + lane() / 16 * 8)));
    return rhs;
  }

  RhsFragment loadTransposed(int row, int column) const {
    RhsFragment rhs;
    if (format == Format::F32) {
      repeat<2, 2>([&](int n, int k) {
        int own = row + 8 * n + lane() / 4, at = column + 8 * k + lane() % 4 * 2;
        rhs.pairs[n][k] = round(format, read(own, at), read(own, at + 1));
      });
      return rhs;
    }
    asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
                 : "=r"(rhs.pairs[0][0].first), "=r"(rhs.pairs[0][1].first),
                   "=r"(rhs.pairs[1][0].first), "=r"(rhs.pairs[1][1].first)
                 : "r"(addressOf(row + lane() % 8 + lane() / 16 * 8, column + lane() / 8 % 2 * 8)));
    return rhs;
  }

  float read(int row, int column) const { return sharedAt<float>(addressOf(row, column)); }

  /// An address in shared memory.
  Word start;
  int first;
  Format format;
};

/// lhs · (the first Slice rows of the tile)ᵀ
template <int Slice, int Size>
Accumulators<Slice> multiplyTransposed(const LhsFragment<Size> &lhs, WarpTile<Size> tile) {
  Accumulators<Slice> acc;
  repeat<Size / 16, Slice / 16>([&](int step, int block) {
    lhs.multiply(step, tile.loadTransposed(16 * block, 16 * step), acc, block);
  });
  return acc;
}

/// acc += lhs · (the first Slice rows of the tile). It rounds `lhs` to the tile's format.
template <int Slice, int Size>
void multiplyAccumulate(Accumulators<Size> &acc, const Accumulators<Slice> &lhs,
                        WarpTile<Size> tile) {
  LhsFragment rounded(tile.format, lhs);
  repeat<Slice / 16, Size / 16>([&](int step, int block) {
    rounded.multiply(step, tile.load(16 * step, 16 * block), acc, block);
  });
}

} // namespace kiln::cuda
