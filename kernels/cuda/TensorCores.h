// The tensor cores' operands and their one operation, in each format and on each generation of GPU.
// Operands in Format::F32 are multiplied as tf32.
#pragma once

#include "kernels/cuda/Device.h"

namespace kiln::cuda {

/// Two values that are adjacent along K. In a 16-bit format, both are in the first word.
struct Pair {
  Word first, second;
};

inline Word roundToTf32(float value) {
  Word bits;
  asm("cvt.rna.tf32.f32 %0, %1;" : "=r"(bits) : "f"(value));
  return bits;
}

inline Pair round(Format format, float first, float second) {
  if (format == Format::F32)
    return {roundToTf32(first), roundToTf32(second)};
  return {pack(format, first, second), 0};
}

inline FloatPair widen(Format format, Pair pair) {
  if (format == Format::F32)
    return __builtin_bit_cast(FloatPair, pair);
  return {widen(format, pair.first), widen(format, pair.first >> 16)};
}

/// A 16 x 16 right operand. `pairs[n][k]` belongs to the n-th 8 columns and the k-th 8 rows. Of
/// those, quad q holds column q, and its i-th lane holds the rows 2i and 2i + 1.
struct RhsFragment {
  Pair pairs[2][2];
};

/// Multiplies 16 x 16 by 16 x 8, and adds the result to the accumulators. Each operand is two
/// pairs, one for each half of K. The top and the bottom are the first and the last 8 rows.
inline void mma(Format format, const Pair *top, const Pair *bottom, const Pair *rhs,
                float (&topSums)[2], float (&bottomSums)[2]) {
#define KILN_MMA(shape, type, operands, ...)                                                       \
  asm volatile("mma.sync.aligned." shape ".row.col.f32." type "." type ".f32 "                     \
               "{%0, %1, %2, %3}, " operands ", {%0, %1, %2, %3};"                                 \
               : "+f"(topSums[0]), "+f"(topSums[1]), "+f"(bottomSums[0]), "+f"(bottomSums[1])      \
               : __VA_ARGS__)
#define KILN_MMA_16(type)                                                                          \
  KILN_MMA("m16n8k16", type, "{%4, %5, %6, %7}, {%8, %9}", "r"(top[0].first),                      \
           "r"(bottom[0].first), "r"(top[1].first), "r"(bottom[1].first), "r"(rhs[0].first),       \
           "r"(rhs[1].first))
  // NOLINTBEGIN(bugprone-branch-clone): the instructions differ.
  if (format == Format::F32)
    // This instruction takes a lane's values to be at i and i + 4 along K. Both operands have them
    // at 2i and 2i + 1, which only reorders the sum.
    repeat<2>([&](int k) {
      KILN_MMA("m16n8k8", "tf32", "{%4, %5, %6, %7}, {%8, %9}", "r"(top[k].first),
               "r"(bottom[k].first), "r"(top[k].second), "r"(bottom[k].second), "r"(rhs[k].first),
               "r"(rhs[k].second));
    });
  else if (isTuring())
    repeat<2>([&](int k) {
      KILN_MMA("m16n8k8", "f16", "{%4, %5}, {%6}", "r"(top[k].first), "r"(bottom[k].first),
               "r"(rhs[k].first));
    });
  else if (format == Format::Bf16)
    KILN_MMA_16("bf16");
  else
    KILN_MMA_16("f16");
  // NOLINTEND(bugprone-branch-clone)
#undef KILN_MMA_16
#undef KILN_MMA
}

} // namespace kiln::cuda
