// 6 x 64 tiles: 24 sums, four vectors of the panel and one broadcast fill 29 of 32 registers.
#include "kernels/cpu/Tile.h"

#include <immintrin.h>

namespace kiln::tile {

struct Avx512F32 {
  using Left = float;
  using Right = float;
  using Sums = __m512;
  static constexpr int maxRows = 6, vectors = 4, group = 1;

  static Sums step(Sums sums, const Left *lhs, const Right *panel) {
    return _mm512_fmadd_ps(_mm512_set1_ps(*lhs), load<__m512>(panel), sums);
  }
};

/// `vpmaddubsw` would take the bytes as they are, but it saturates.
struct Avx512I8 {
  using Left = int16_t;
  using Right = int8_t;
  using Sums = Vector<int32_t, 16>;
  static constexpr int maxRows = 6, vectors = 4, group = 2;

  static Sums step(Sums sums, const Left *lhs, const Right *panel) {
    auto wide = __builtin_convertvector(load<Vector<int8_t, 32>>(panel), Vector<int16_t, 32>);
    return sums + Sums(_mm512_madd_epi16(broadcastWord<__m512i>(lhs), __m512i(wide)));
  }
};

KILN_DEFINE_TILE(Avx512F32, multiply<Avx512F32>)
KILN_DEFINE_TILE(Avx512I8, multiply<Avx512I8>)

} // namespace kiln::tile
