// The 6 x 16 microkernels for VNNI. `vpdpbusd` adds a dot product of four unsigned and four signed
// bytes to each lane, and `vpdpwssd` that of two pairs of 16-bit integers.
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

struct AvxVnniI16 {
  using Left = int16_t;
  using Right = int16_t;
  using Accumulator = __m256i;
  static constexpr int maxRows = 6, vectors = 2, group = 2;

  static Accumulator step(Accumulator acc, const Left *lhs, const Right *panel) {
    return _mm256_dpwssd_avx_epi32(acc, broadcastWord<__m256i>(lhs), load<__m256i>(panel));
  }
};

KILN_DEFINE_MICROKERNEL(AvxVnniI8, multiply<AvxVnniI8>)
KILN_DEFINE_MICROKERNEL(AvxVnniI8Wide, multiplyWide<AvxVnniI8>)
KILN_DEFINE_MICROKERNEL(AvxVnniI16, multiply<AvxVnniI16>)
KILN_DEFINE_MICROKERNEL(AvxVnniI16Wide, multiplyWide<AvxVnniI16>)

} // namespace kiln::microkernel
