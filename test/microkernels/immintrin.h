// A scalar model of the x86 intrinsics that the microkernels use, written from the instructions'
// definitions. With this directory on the include path, the microkernels run on any CPU.
// NOLINTBEGIN(bugprone-reserved-identifier, readability-identifier-naming)
#pragma once

#include <stdint.h>

using __m256 = float __attribute__((vector_size(32)));
using __m256i = int32_t __attribute__((vector_size(32)));
using __m512 = float __attribute__((vector_size(64)));
using __m512i = int32_t __attribute__((vector_size(64)));
using __m512bh = uint16_t __attribute__((vector_size(64)));

namespace model {

inline float widen(uint16_t bits) { return __builtin_bit_cast(float, uint32_t{bits} << 16); }

/// Adds to each 32-bit lane the dot product of the Left and Right values in that lane.
template <typename Left, typename Right, typename Sums>
[[gnu::noinline]] Sums dot(Sums sums, Sums a, Sums b) {
  constexpr unsigned count = sizeof a / sizeof(Left);
  Left left[count];
  Right right[count];
  __builtin_memcpy(left, &a, sizeof a);
  __builtin_memcpy(right, &b, sizeof b);
  for (unsigned i = 0; i < count; ++i)
    sums[i * sizeof(Left) / 4] += left[i] * right[i];
  return sums;
}

/// The sums of pairs of an unsigned byte times a signed one, which saturate at 16 bits.
template <typename Register>
[[gnu::noinline]] Register sumPairs(Register a, Register b) {
  uint8_t left[sizeof a];
  int8_t right[sizeof a];
  int16_t sums[sizeof a / 2];
  __builtin_memcpy(left, &a, sizeof a);
  __builtin_memcpy(right, &b, sizeof b);
  for (unsigned i = 0; i < sizeof a; i += 2) {
    int sum = left[i] * right[i] + left[i + 1] * right[i + 1];
    sums[i / 2] = static_cast<int16_t>(sum < INT16_MIN   ? INT16_MIN
                                       : sum > INT16_MAX ? INT16_MAX
                                                         : sum);
  }
  return __builtin_bit_cast(Register, sums);
}

/// AMX's state, which starts unconfigured in each call. An access that would fault traps.
class Amx {
public:
  void storeConfiguration(void *to) const { __builtin_memcpy(to, &shapes, sizeof shapes); }

  void configure(const void *from) {
    __builtin_memcpy(&shapes, from, sizeof shapes);
    require(shapes.palette == 1);
    for (int tile = 0; tile < 16; ++tile)
      require(tile < 8 ? shapes.rows[tile] <= 16 && shapes.bytes[tile] <= 64 &&
                             (shapes.rows[tile] == 0) == (shapes.bytes[tile] == 0)
                       : shapes.rows[tile] == 0 && shapes.bytes[tile] == 0);
  }

  [[gnu::noinline]] void zero(int tile) { __builtin_memset(data[tile], 0, rowsOf(tile) * 64L); }

  [[gnu::noinline]] void load(int tile, const char *from, int64_t stride) {
    for (int row = 0; row < rowsOf(tile); ++row)
      __builtin_memcpy(data[tile][row], from + row * stride, shapes.bytes[tile]);
  }

  [[gnu::noinline]] void store(int tile, char *to, int64_t stride) const {
    for (int row = 0; row < rowsOf(tile); ++row)
      __builtin_memcpy(to + row * stride, data[tile][row], shapes.bytes[tile]);
  }

  /// With bf16, the even and the odd products are summed separately, and then accumulated.
  template <bool IsBf16>
  [[gnu::noinline]] void multiply(int sums, int a, int b) {
    require(sums != a && sums != b && a != b && rowsOf(sums) == rowsOf(a) &&
            shapes.bytes[a] == 4 * rowsOf(b) && shapes.bytes[sums] == shapes.bytes[b]);
    for (int m = 0; m < rowsOf(sums); ++m)
      for (int n = 0; n < shapes.bytes[sums] / 4; ++n) {
        float even = 0, odd = 0;
        uint32_t &sum = data[sums][m][n];
        for (int k = 0; k < rowsOf(b); ++k) {
          uint32_t left = data[a][m][k], right = data[b][k][n];
          even += widen(left) * widen(right);
          odd += widen(left >> 16) * widen(right >> 16);
          for (int shift = 0; shift < 32 && !IsBf16; shift += 8)
            sum += static_cast<int8_t>(left >> shift) * static_cast<int8_t>(right >> shift);
        }
        if (IsBf16)
          sum = __builtin_bit_cast(uint32_t, __builtin_bit_cast(float, sum) + (even + odd));
      }
  }

private:
  static void require(bool condition) {
    if (!condition)
      __builtin_trap();
  }

  int rowsOf(int tile) const {
    require(shapes.rows[tile] > 0);
    return shapes.rows[tile];
  }

  struct {
    uint8_t palette, reserved[15];
    uint16_t bytes[16];
    uint8_t rows[16];
  } shapes{};
  uint32_t data[8][16][16];
};

} // namespace model

static inline __m256 _mm256_set1_ps(float value) { return value - __m256{}; }
static inline __m512 _mm512_set1_ps(float value) { return value - __m512{}; }
[[gnu::noinline]] static __m256 _mm256_fmadd_ps(__m256 a, __m256 b, __m256 c) { return a * b + c; }
[[gnu::noinline]] static __m512 _mm512_fmadd_ps(__m512 a, __m512 b, __m512 c) { return a * b + c; }

#define _mm256_madd_epi16(a, b) model::dot<int16_t, int16_t>(__m256i{}, a, b)
#define _mm512_madd_epi16(a, b) model::dot<int16_t, int16_t>(__m512i{}, a, b)
#define _mm256_maddubs_epi16 model::sumPairs
#define _mm512_maddubs_epi16 model::sumPairs
#define _mm256_dpbusd_avx_epi32 model::dot<uint8_t, int8_t>
#define _mm512_dpbusd_epi32 model::dot<uint8_t, int8_t>
#define _mm256_dpwssd_avx_epi32 model::dot<int16_t, int16_t>
#define _mm512_dpwssd_epi32 model::dot<int16_t, int16_t>

/// Each lane adds the product of its odd pair first, then that of its even pair.
[[gnu::noinline]] static __m512 _mm512_dpbf16_ps(__m512 sums, __m512bh a, __m512bh b) {
  for (int i = 0; i < 16; ++i) {
    sums[i] += model::widen(a[2 * i + 1]) * model::widen(b[2 * i + 1]);
    sums[i] += model::widen(a[2 * i]) * model::widen(b[2 * i]);
  }
  return sums;
}

// A microkernel reads the configuration before it uses any other AMX instruction, so this macro can
// declare the state.
#define _tile_storeconfig(to)                                                                      \
  model::Amx amx;                                                                                  \
  amx.storeConfiguration(to)
#define _tile_loadconfig amx.configure
#define _tile_zero amx.zero
#define _tile_loadd amx.load
#define _tile_stored amx.store
#define _tile_dpbssd amx.multiply<false>
#define _tile_dpbf16ps amx.multiply<true>
// NOLINTEND(bugprone-reserved-identifier, readability-identifier-naming)
