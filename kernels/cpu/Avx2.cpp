// The AVX2 microkernels. The fp32 one is 6 x 16: twelve accumulators, two vectors of the panel and
// one broadcast use 15 of the 16 registers.
#include "kernels/cpu/Microkernel.h"

#include <immintrin.h>

namespace kiln::microkernel {

struct Avx2F32 {
  using Left = float;
  using Right = float;
  using Accumulator = __m256;
  static constexpr int maxRows = 6, vectors = 2, group = 1;

  static Accumulator step(Accumulator acc, const Left *lhs, const Right *panel) {
    return _mm256_fmadd_ps(_mm256_set1_ps(*lhs), load<__m256>(panel), acc);
  }
};

struct Avx2Integers {
  using Register = __m256i;
  static Register multiplyBytes(Register a, Register b) { return _mm256_maddubs_epi16(a, b); }
  static Register multiplyHalves(Register a, Register b) { return _mm256_madd_epi16(a, b); }
};

/// A step holds two groups of the panel, which leaves registers for only three rows.
using Avx2I8 = U8S8Acc16<Avx2Integers, 3, 2>;
using Avx2I16 = S16Pairs<Avx2Integers, 2>;

KILN_DEFINE_MICROKERNEL(Avx2F32, multiply<Avx2F32>)
KILN_DEFINE_MICROKERNEL(Avx2F32Wide, multiplyWide<Avx2F32>)
KILN_DEFINE_MICROKERNEL(Avx2I8, multiply<Avx2I8>)
KILN_DEFINE_MICROKERNEL(Avx2I8Wide, multiplyWide<Avx2I8>)
KILN_DEFINE_MICROKERNEL(Avx2I16, multiply<Avx2I16>)
KILN_DEFINE_MICROKERNEL(Avx2I16Wide, multiplyWide<Avx2I16>)

} // namespace kiln::microkernel
