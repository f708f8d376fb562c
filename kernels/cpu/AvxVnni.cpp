// A 6 x 16 microkernel for `vpdpbusd`, which adds a dot product of four unsigned and four signed
// bytes to each lane.
#include "kernels/cpu/Microkernel.h"

#include <immintrin.h>

namespace kiln::microkernel {

struct AvxVnniI8 {
  using Left = uint8_t;
  using Right = int8_t;
  using Accumulator = __m256i;
  static constexpr int maxRows = 6, vectors = 2, group = 4;

  static Accumulator step(Accumulator acc, const Left *lhs, const Right *panel) {
    return _mm256_dpbusd_avx_epi32(acc, broadcastWord<__m256i>(lhs), load<__m256i>(panel));
  }
};

KILN_DEFINE_MICROKERNEL(AvxVnniI8, multiply<AvxVnniI8>)
KILN_DEFINE_MICROKERNEL(AvxVnniI8Wide, multiplyWide<AvxVnniI8>)

} // namespace kiln::microkernel
