// A 6 x 64 microkernel for `vdpbf16ps`, which adds a dot product of two bf16 pairs to each lane.
#include "kernels/cpu/Microkernel.h"

#include <immintrin.h>

namespace kiln::microkernel {

struct Avx512Bf16 {
  using Left = uint16_t;
  using Right = uint16_t;
  using Accumulator = __m512;
  static constexpr int maxRows = 6, vectors = 4, group = 2;

  static Accumulator step(Accumulator acc, const Left *lhs, const Right *panel) {
    return _mm512_dpbf16_ps(acc, broadcastWord<__m512bh>(lhs), load<__m512bh>(panel));
  }
};

KILN_DEFINE_MICROKERNEL(Avx512Bf16, multiply<Avx512Bf16>)

} // namespace kiln::microkernel
