// Tiles for the `wgmma` of sm_90a, with which a block's four warps multiply together. The tensor
// cores read a tile once for all four, straight from shared memory, whose bandwidth is what bounds
// `mma`. Each warp's fragments are the same as for `mma`.
#pragma once

#include "kernels/cuda/Fragments.h"
#include "kernels/cuda/Tiles.h"

namespace kiln::cuda {

/// A tile of 64 x 64 values in 16 bits. The notes follow the last row.
struct WarpgroupTile {
  static constexpr int size = warpgroupHeadSize, rowBytes = 2 * size;
  static constexpr int forwardSlice = tileRows, backwardSlice = tileRows;
  static constexpr bool warpsAreIndependent = false;

  /// `wgmma` reads through the asynchronous proxy, which a barrier alone does not order.
  static void publishWrites() { asm volatile("fence.proxy.async.shared::cta;" ::: "memory"); }

  /// Stores a left operand after the stream's tiles, where the stream's first barrier publishes it.
  /// It cannot stay in registers, because `ptxas` 13.0 may give those of a loop-invariant operand
  /// of `wgmma` to another value.
  static WarpgroupTile hold(const LhsFragment<size> &lhs, Word shared, int index) {
    WarpgroupTile tile{shared + streamBytes(size, lhs.format) + index * heldOperandBytes, 0,
                       lhs.format};
    int row = warp() * warpRows + lane() / 4;
    repeat<2, size / 8>([&](int half, int group) {
      sharedAt<Word>(tile.addressOf(row + 8 * half, ownColumn(group))) =
          lhs.pairs[half][group].first;
    });
    return tile;
  }

  /// The 128-byte swizzle: a row's 16-byte pieces are permuted by XOR with the row's number.
  Word addressOf(int row, int column) const {
    return start + (first + row) * rowBytes + (2 * column ^ (first + row) % 8 * 16);
  }
  Word addressOfNote(int row) const {
    return start + tileRows * rowBytes + (first + row) * rowNoteBytes;
  }

  /// The matrix descriptor of the values from this position on. `row` is a multiple of 8.
  Offset describe(int row, int column) const {
    constexpr Offset swizzle = 1, stride = 8 * rowBytes / 16;
    return swizzle << 62 | stride << 32 | addressOf(row, column) / 16;
  }

  /// An address in shared memory, which is a multiple of 8 rows.
  Word start;
  int first;
  Format format;
};

// One `wgmma` into `acc`, whose other operands are those from %32 on.
#define KILN_GROUP(i)                                                                              \
  "+f"(acc.values[0][i][0]), "+f"(acc.values[0][i][1]), "+f"(acc.values[1][i][0]),                 \
      "+f"(acc.values[1][i][1])
#define KILN_WGMMA(type, operands, ...)                                                            \
  asm volatile("wgmma.mma_async.sync.aligned.m64n64k16.f32." type "." type " {"                    \
               "%0, %1, %2, %3, %4, %5, %6, %7, %8, %9, %10, %11, %12, %13, %14, %15, %16, %17, "  \
               "%18, %19, %20, %21, %22, %23, %24, %25, %26, %27, %28, %29, %30, %31}, " operands  \
               ";"                                                                                 \
               : KILN_GROUP(0), KILN_GROUP(1), KILN_GROUP(2), KILN_GROUP(3), KILN_GROUP(4),        \
                 KILN_GROUP(5), KILN_GROUP(6), KILN_GROUP(7)                                       \
               : __VA_ARGS__)
#define KILN_WGMMA_IN(format, ...)                                                                 \
  if ((format) == Format::Bf16)                                                                    \
    KILN_WGMMA("bf16", __VA_ARGS__);                                                               \
  else                                                                                             \
    KILN_WGMMA("f16", __VA_ARGS__)

/// Calls `start` with each multiple of 16 along K, and waits for what it started. Nothing else may
/// touch the accumulators meanwhile, and the empty statements keep LLVM from moving a use there.
void multiplyTogether(Accumulators<64> &acc, auto start) {
  auto pin = [](int, int, float &sum) { asm volatile("" : "+f"(sum)); };
  acc.forEach(pin);
  asm volatile("wgmma.fence.sync.aligned;" ::: "memory");
  repeat<4>([&](int step) { start(16 * step); });
  asm volatile("wgmma.commit_group.sync.aligned;\n\twgmma.wait_group.sync.aligned 0;" ::: "memory");
  acc.forEach(pin);
}

// NOLINTBEGIN(bugprone-branch-clone): the instructions differ.

/// lhs · tileᵀ
template <int Slice>
Accumulators<Slice> multiplyTransposed(WarpgroupTile lhs, WarpgroupTile tile) {
  Accumulators<Slice> acc;
  multiplyTogether(acc, [&](int k) {
    KILN_WGMMA_IN(tile.format, "%32, %33, 1, 1, 1, 0, 0", "l"(lhs.describe(0, k)),
                  "l"(tile.describe(0, k)));
  });
  return acc;
}

/// acc += lhs · tile. It rounds `lhs` to the tile's format.
inline void multiplyAccumulate(Accumulators<64> &acc, const Accumulators<64> &lhs,
                               WarpgroupTile tile) {
  LhsFragment rounded(tile.format, lhs);
  // The rounding must come before the fence too.
  repeat<2, 8>([&](int half, int group) {
    asm volatile("" : : "r"(rounded.pairs[half][group].first));
  });
  multiplyTogether(acc, [&](int k) {
    const Pair *top = &rounded.pairs[0][k / 8], *bottom = &rounded.pairs[1][k / 8];
    KILN_WGMMA_IN(tile.format, "{%32, %33, %34, %35}, %36, 1, 1, 1, 1", "r"(top[0].first),
                  "r"(bottom[0].first), "r"(top[1].first), "r"(bottom[1].first),
                  "l"(tile.describe(k, 0)));
  });
}

// NOLINTEND(bugprone-branch-clone)

#undef KILN_WGMMA_IN
#undef KILN_WGMMA
#undef KILN_GROUP

} // namespace kiln::cuda
