// 6 x 16 tiles: twelve sums, two vectors of the panel and one broadcast fill 15 of 16 registers.
#include "kernels/cpu/Tile.h"

#include <immintrin.h>

namespace kiln::tile {

struct Avx2F32 {
  using Left = float;
  using Right = float;
  using Sums = __m256;
  static constexpr int maxRows = 6, vectors = 2, group = 1;

  static Sums step(Sums sums, const Left *lhs, const Right *panel) {
    return _mm256_fmadd_ps(_mm256_set1_ps(*lhs), load<__m256>(panel), sums);
  }
};

/// `vpmaddubsw` would take the bytes as they are, but it saturates.
struct Avx2I8 {
  using Left = int16_t;
  using Right = int8_t;
  using Sums = Vector<int32_t, 8>;
  static constexpr int maxRows = 6, vectors = 2, group = 2;

  static Sums step(Sums sums, const Left *lhs, const Right *panel) {
    auto wide = __builtin_convertvector(load<Vector<int8_t, 16>>(panel), Vector<int16_t, 16>);
    return sums + Sums(_mm256_madd_epi16(broadcastWord<__m256i>(lhs), __m256i(wide)));
  }
};

KILN_DEFINE_TILE(Avx2F32, multiply<Avx2F32>)
KILN_DEFINE_TILE(Avx2I8, multiply<Avx2I8>)

} // namespace kiln::tile
