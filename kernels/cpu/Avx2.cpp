// A 6 x 16 tile: twelve sums, two vectors of the panel and one broadcast fill 15 of 16 registers.
#include "kernels/cpu/Tile.h"

#include <immintrin.h>

namespace {

struct Avx2 {
  using Element = float;
  using Sums = __m256;
  static constexpr int maxRows = 6, vectors = 2, group = 1;

  static Sums step(Sums sums, const float *lhs, const float *panel) {
    return _mm256_fmadd_ps(_mm256_set1_ps(*lhs), _mm256_load_ps(panel), sums);
  }
};

} // namespace

KILN_DEFINE_TILE(kilnTileF32, Avx2)
