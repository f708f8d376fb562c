// A 6 x 64 microkernel for `vpdpbusd`, which adds a dot product of four unsigned and four signed
// bytes to each lane.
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

KILN_DEFINE_MICROKERNEL(Avx512VnniI8, multiply<Avx512VnniI8>)

} // namespace kiln::microkernel
