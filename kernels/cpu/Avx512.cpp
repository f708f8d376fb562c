// A 6 x 64 tile: 24 sums, four vectors of the panel and one broadcast fill 29 of 32 registers.
#include "kernels/cpu/Tile.h"

#include <immintrin.h>

namespace {

struct Avx512 {
  using Element = float;
  using Sums = __m512;
  static constexpr int maxRows = 6, vectors = 4, group = 1;

  static Sums step(Sums sums, const float *lhs, const float *panel) {
    return _mm512_fmadd_ps(_mm512_set1_ps(*lhs), _mm512_load_ps(panel), sums);
  }
};

} // namespace

KILN_DEFINE_TILE(kilnTileF32, Avx512)
