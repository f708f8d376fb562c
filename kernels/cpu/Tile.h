// The register tile, for any instruction set: the only loop in Kiln's CPU code that is written by
// hand. It is freestanding, and is inlined where generated code calls it.
#pragma once

#include <stdint.h>

namespace kiln::tile {

/// sums[rows x columns] (+)= lhs[rows x depth] · panel[depth x columns], each sum in order of
/// depth.
///
/// `depth` is a multiple of 8. The panel is laid out as #kernel.panels describes, and it and the
/// rows of `sums` are aligned to a vector. For every 256 bytes of the panel that it reads, the tile
/// asks L2 for the line at `prefetch` and advances that by `prefetchStep`: this is how the next
/// panel arrives from memory while the multipliers stay busy.
#define KILN_TILE_PARAMETERS(Element)                                                              \
  int64_t rows, int64_t depth, const Element *lhs, int64_t lhsStride, const Element *panel,        \
      float *sums, int64_t sumsStride, int64_t accumulate, const char *prefetch,                   \
      int64_t prefetchStep

/// `Isa` gives the shape, maxRows x vectors, and `step`, which adds to one vector of sums the
/// products of `group` values of a row with the panel.
template <typename Isa, int Rows = Isa::maxRows>
[[gnu::always_inline]] inline void multiply(KILN_TILE_PARAMETERS(typename Isa::Element)) {
  if constexpr (Rows > 1)
    if (rows < Rows)
      return multiply<Isa, Rows - 1>(rows, depth, lhs, lhsStride, panel, sums, sumsStride,
                                     accumulate, prefetch, prefetchStep);

  using Sums = typename Isa::Sums;
  constexpr int64_t lanes = sizeof(Sums) / sizeof(float);
  constexpr int64_t stepBytes = Isa::vectors * sizeof(Sums);
  constexpr int64_t unroll = stepBytes < 64 ? 256 / stepBytes : 4;

  Sums sum[Rows][Isa::vectors] = {};
  if (accumulate)
#pragma unroll
    for (int64_t i = 0; i < Rows; ++i)
#pragma unroll
      for (int64_t j = 0; j < Isa::vectors; ++j)
        sum[i][j] = reinterpret_cast<const Sums *>(sums + i * sumsStride)[j];

#pragma nounroll
  for (const auto *end = lhs + depth; lhs != end;) {
#pragma unroll
    for (int64_t step = 0; step < unroll; ++step) {
      if (step * stepBytes % 256 == 0) {
        __builtin_prefetch(prefetch, /*write=*/0, /*locality=*/2);
        prefetch += prefetchStep;
      }
#pragma unroll
      for (int64_t i = 0; i < Rows; ++i)
#pragma unroll
        for (int64_t j = 0; j < Isa::vectors; ++j)
          sum[i][j] = Isa::step(sum[i][j], lhs + i * lhsStride, panel + j * lanes * Isa::group);
      lhs += Isa::group;
      panel += Isa::vectors * lanes * Isa::group;
    }
  }

#pragma unroll
  for (int64_t i = 0; i < Rows; ++i)
#pragma unroll
    for (int64_t j = 0; j < Isa::vectors; ++j)
      reinterpret_cast<Sums *>(sums + i * sumsStride)[j] = sum[i][j];
}

} // namespace kiln::tile

/// Defines the function that generated code calls: `kilnTileF32` or `kilnTileBf16`.
#define KILN_DEFINE_TILE(name, Isa)                                                                \
  extern "C" void name(KILN_TILE_PARAMETERS(Isa::Element)) {                                       \
    kiln::tile::multiply<Isa>(rows, depth, lhs, lhsStride, panel, sums, sumsStride, accumulate,    \
                              prefetch, prefetchStep);                                             \
  }
