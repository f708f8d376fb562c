// What the forward and the backward of attention on tensor cores share: a warp's strip of rows.
#pragma once

#include "kernels/cuda/AttentionOperands.h"
#include "kernels/cuda/WarpTile.h"
#include "kernels/cuda/WarpgroupTile.h"

namespace kiln::cuda {

/// The 16 rows of a head that a warp owns. They are queries, except in the kernel for dK and dV,
/// where they are keys.
template <typename Tile>
struct Strip : AttentionHead {
  Strip(const Attention &attention, int sequence, int blockFirst)
      : AttentionHead(attention, sequence, blockX()), blockFirst(blockFirst) {}

  bool isActive() const { return warpFirst < length || !Tile::warpsAreIndependent; }
  int row(int half) const { return warpFirst + ownRow(half); }

  /// Whether this lane is the one that writes a value for the whole of that row.
  bool leads(int half) const { return lane() % 4 == 0 && row(half) < length; }

  /// Reads the strip from this head's part of a tensor. An idle warp reads the last row.
  LhsFragment<Tile::size> read(const Matrix &head) const {
    return {attention.queries.format, head.from(clamp(warpFirst), 0), length - clamp(warpFirst)};
  }

  /// Keeps a strip for the whole of a stream. Those of one stream need different indices.
  auto hold(const LhsFragment<Tile::size> &lhs, int index) const {
    return Tile::hold(lhs, attention.shared, index);
  }

  void write(const Matrix &tensor, const Accumulators<Tile::size> &values) const {
    values.store(of(tensor).from(warpFirst, 0), length - warpFirst);
  }

  /// The keys and values that the block's queries see. They start at an even key, so that a lane's
  /// two adjacent keys share a hash of the dropout.
  TileStream<Tile> streamKeys() const {
    return {attention.shared,
            {keysOf(attention.keys), keysOf(attention.values)},
            beginOfWindow(blockFirst) & ~1,
            endOfKeys(blockFirst + tileRows)};
  }

  /// The factor that turns an element of Q·Kᵀ into a score in base 2.
  float scale() const { return all.scale * log2e; }

  /// Applies the `score_mod` to the strip's slice of Q·Kᵀ, and sets masked elements to minus
  /// infinity.
  template <int Slice>
  void modifyAndMask(int firstKey, Accumulators<Slice> &dots) const {
    if (attention.mod.apply)
      dots.forEach([&](int half, int column, float &dot) {
        dot = score(dot, row(half), firstKey + column).value() * (1 / all.scale);
      });
    // Most slices lie wholly among the keys that every query of the strip sees.
    if (all.mask || firstKey + Slice > endOfKeys(warpFirst + 1) ||
        (hasWindow() && firstKey < beginOfWindow(warpFirst + warpRows - 1)))
      dots.forEach([&](int half, int column, float &dot) {
        dot = sees(row(half), firstKey + column) ? dot : -__builtin_inff();
      });
  }

  int blockFirst;
  int warpFirst = blockFirst + warp() * warpRows;
};

/// Calls `step` with this warp's strip of each tile of rows that falls to its block. A block's x is
/// its head. Along y the tiles of all sequences share one list, so that a short sequence costs no
/// more blocks than it fills. A sequence's tiles start at a slot that needs no prefix sum, and that
/// leaves at most one slot unused for each sequence of a packed batch.
template <typename Tile>
void forEachStrip(const Attention &attention, auto step) {
  const Heads &all = attention.heads;
  auto firstSlot = [&](int sequence) { return all.spans[2L * sequence] / tileRows + sequence; };
  int slots = all.sequences > 0 ? all.spans[2L * all.sequences - 1] / tileRows + all.sequences : 0;
  int topStride = 1;
  while (topStride * warpLanes < all.sequences)
    topStride *= warpLanes;
#pragma nounroll
  for (int slot = blockY(); slot < slots; slot += blocksAlongY()) {
    // The lanes search together for the last sequence that starts at or before the slot.
    int sequence = 0;
#pragma nounroll
    for (int stride = topStride; stride > 0; stride /= warpLanes) {
      int later = sequence + (lane() + 1) * stride;
      sequence +=
          stride * __builtin_popcount(ballot(later < all.sequences && firstSlot(later) <= slot));
    }
    Strip<Tile> strip(attention, sequence, (slot - firstSlot(sequence)) * tileRows);
    if (strip.blockFirst < strip.length)
      step(strip);
    // No warp may still read the tiles that the next strip starts with.
    __syncthreads();
  }
}

/// Defines an entry point for each type of tile.
// NOLINTBEGIN(bugprone-macro-parentheses): `Tile` names a type.
#define KILN_FOR_TILE(name, function, Operands, Tile)                                              \
  extern "C" void name(const Operands &operands) {                                                 \
    forEachStrip<Tile>(operands.attention, [&](const auto &strip) { function(operands, strip); }); \
  }
#define KILN_FOR_TILES(name, function, Operands)                                                   \
  KILN_FOR_TILE(name##32, function, Operands, WarpTile<32>)                                        \
  KILN_FOR_TILE(name##64, function, Operands, WarpTile<64>)                                        \
  KILN_FOR_TILE(name##128, function, Operands, WarpTile<128>)                                      \
  KILN_FOR_TILE(name##InWarpgroups, function, Operands, WarpgroupTile)
// NOLINTEND(bugprone-macro-parentheses)

} // namespace kiln::cuda
