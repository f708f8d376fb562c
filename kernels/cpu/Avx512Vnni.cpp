// The 6 x 64 microkernels for VNNI. `vpdpbusd` adds a dot product of four unsigned and four signed
// bytes to each lane, and `vpdpwssd` that of two pairs of 16-bit integers.
#include "kernels/cpu/Microkernel.h"

#include <immintrin.h>

namespace kiln::microkernel {

struct Avx512VnniI8 {
  using Left = uint8_t;
  using Right = int8_t;
  using Accumulator = __m512i;
  static constexpr int maxRows = 6, vectors = 4, group = 4;

  static Accumulator step(Accumulator acc, const Left *lhs, const Right *panel) {
    return _mm512_dpbusd_epi32(acc, broadcastWord<__m512i>(lhs), load<__m512i>(panel));
  }
};

struct Avx512VnniI16 {
  using Left = int16_t;
  using Right = int16_t;
  using Accumulator = __m512i;
  static constexpr int maxRows = 6, vectors = 4, group = 2;

  static Accumulator step(Accumulator acc, const Left *lhs, const Right *panel) {
    return _mm512_dpwssd_epi32(acc, broadcastWord<__m512i>(lhs), load<__m512i>(panel));
  }
};

KILN_DEFINE_MICROKERNEL(Avx512VnniI8, multiply<Avx512VnniI8>)
KILN_DEFINE_MICROKERNEL(Avx512VnniI16, multiply<Avx512VnniI16>)

} // namespace kiln::microkernel
