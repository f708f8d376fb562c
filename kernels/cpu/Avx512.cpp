// The AVX-512 microkernels. The fp32 one is 6 x 64: 24 accumulators, four vectors of the panel and
// one broadcast use 29 of the 32 registers.
#include "kernels/cpu/Microkernel.h"

#include <immintrin.h>

namespace kiln::microkernel {

struct Avx512F32 {
  using Left = float;
  using Right = float;
  using Accumulator = __m512;
  static constexpr int maxRows = 6, vectors = 4, group = 1;

  static Accumulator step(Accumulator acc, const Left *lhs, const Right *panel) {
    return _mm512_fmadd_ps(_mm512_set1_ps(*lhs), load<__m512>(panel), acc);
  }
};

struct Avx512Integers {
  using Register = __m512i;
  static Register multiplyBytes(Register a, Register b) { return _mm512_maddubs_epi16(a, b); }
  static Register multiplyHalves(Register a, Register b) { return _mm512_madd_epi16(a, b); }
};

/// A step holds two groups of the panel, which leaves registers for only four rows.
using Avx512I8 = U8S8Acc16<Avx512Integers, 4, 4>;
using Avx512I16 = S16Pairs<Avx512Integers, 4>;

KILN_DEFINE_MICROKERNEL(Avx512F32, multiply<Avx512F32>)
KILN_DEFINE_MICROKERNEL(Avx512I8, multiply<Avx512I8>)
KILN_DEFINE_MICROKERNEL(Avx512I16, multiply<Avx512I16>)

} // namespace kiln::microkernel
