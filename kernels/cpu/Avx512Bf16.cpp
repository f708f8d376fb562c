// A 6 x 64 tile on `vdpbf16ps`, which adds the products of two pairs of bf16 values to each sum.
#include "kernels/cpu/Tile.h"

#include <immintrin.h>

namespace {

struct Avx512Bf16 {
  using Element = uint16_t;
  using Sums = __m512;
  static constexpr int maxRows = 6, vectors = 4, group = 2;

  static Sums step(Sums sums, const uint16_t *lhs, const uint16_t *panel) {
    int pair = 0;
    __builtin_memcpy(&pair, lhs, sizeof pair);
    return _mm512_dpbf16_ps(sums, __builtin_bit_cast(__m512bh, _mm512_set1_epi32(pair)),
                            __builtin_bit_cast(__m512bh, _mm512_load_si512(panel)));
  }
};

} // namespace

KILN_DEFINE_TILE(kilnTileBf16, Avx512Bf16)
