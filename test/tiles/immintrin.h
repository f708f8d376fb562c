// A scalar model of the AVX-512 intrinsics that the register tiles use, written from the
// instructions' definitions. With this folder on the include path, the tiles run on any processor.
// NOLINTBEGIN(bugprone-reserved-identifier, readability-identifier-naming)
#pragma once

#include <stdint.h>

using __m512 = float __attribute__((vector_size(64)));
using __m512i = int32_t __attribute__((vector_size(64)));
using __m512bh = uint16_t __attribute__((vector_size(64)));

static inline __m512 _mm512_set1_ps(float value) { return value - __m512{}; }

static inline __m512i _mm512_set1_epi32(int32_t value) { return value + __m512i{}; }

/// Faults on an address that is not aligned, as the instruction does.
static inline __m512i _mm512_load_si512(const void *address) {
  if (reinterpret_cast<uintptr_t>(address) % 64 != 0)
    __builtin_trap();
  return *static_cast<const __m512i *>(address);
}

static inline __m512 _mm512_load_ps(const void *address) {
  return __builtin_bit_cast(__m512, _mm512_load_si512(address));
}

static inline __m512 _mm512_fmadd_ps(__m512 a, __m512 b, __m512 c) { return a * b + c; }

/// Each sum takes the product of its odd pair, then that of its even pair.
static inline __m512 _mm512_dpbf16_ps(__m512 sums, __m512bh a, __m512bh b) {
  auto widen = [](uint16_t bits) { return __builtin_bit_cast(float, uint32_t{bits} << 16); };
#pragma nounroll
  for (int i = 0; i < 16; ++i) {
    sums[i] += widen(a[2 * i + 1]) * widen(b[2 * i + 1]);
    sums[i] += widen(a[2 * i]) * widen(b[2 * i]);
  }
  return sums;
}
// NOLINTEND(bugprone-reserved-identifier, readability-identifier-naming)
