// Every register tile on small integers, where each sum is exact and the test can ask for equality.
#include "kernels/cpu/Tile.h"
#include "runtime/device/Processor.h"

#include <gtest/gtest.h>

#include <array>
#include <bit>
#include <random>

// The build compiles each tile's source under one of these names.
extern "C" {
void tilePortable(KILN_TILE_PARAMETERS(float));
void tileAvx2(KILN_TILE_PARAMETERS(float));
void tileAvx512(KILN_TILE_PARAMETERS(float));
void tileAvx512Bf16(KILN_TILE_PARAMETERS(uint16_t));
void tileModelAvx512(KILN_TILE_PARAMETERS(float));
void tileModelAvx512Bf16(KILN_TILE_PARAMETERS(uint16_t));
}

namespace {

constexpr int64_t maxDepth = 40, stride = 80;

template <typename Element>
Element encode(int value) {
  if constexpr (std::is_same_v<Element, float>)
    return static_cast<float>(value);
  else
    return std::bit_cast<uint32_t>(static_cast<float>(value)) >> 16;
}

/// Checks every number of rows, with and without accumulation, and that nothing else is written.
template <typename Element>
void expectExact(void (*tile)(KILN_TILE_PARAMETERS(Element)), int64_t maxRows, int64_t columns) {
  constexpr int64_t group = std::is_same_v<Element, float> ? 1 : 2;
  std::mt19937 random(1); // NOLINT(bugprone-random-generator-seed): the test must repeat.
  auto draw = [&] { return static_cast<int>(random() % 511) - 255; };
  for (int64_t rows = 1; rows <= maxRows; ++rows) {
    for (int64_t depth = 0; depth <= maxDepth; depth += 8) {
      for (bool accumulate : {false, true}) {
        alignas(64) std::array<Element, 8 * stride> lhs{};
        alignas(64) std::array<Element, maxDepth * 64> panel{};
        alignas(64) std::array<float, 8 * stride> sums{};
        for (float &sum : sums)
          sum = static_cast<float>(draw());
        std::array expected = sums;
        for (int64_t i = 0; i < rows && !accumulate; ++i)
          std::fill_n(&expected[i * stride], columns, 0.0f);

        for (int64_t k = 0; k < depth; ++k) {
          std::array<int, 8> left{};
          for (int64_t i = 0; i < rows; ++i)
            lhs[i * stride + k] = encode<Element>(left[i] = draw());
          for (int64_t j = 0; j < columns; ++j) {
            int right = draw();
            panel[(k / group * columns + j) * group + k % group] = encode<Element>(right);
            for (int64_t i = 0; i < rows; ++i)
              expected[i * stride + j] += static_cast<float>(left[i] * right);
          }
        }
        tile(rows, depth, lhs.data(), stride, panel.data(), sums.data(), stride, accumulate, "", 0);
        ASSERT_EQ(sums, expected) << rows << " rows, depth " << depth;
      }
    }
  }
}

TEST(Tile, Portable) { expectExact(tilePortable, 4, 8); }

#ifdef __x86_64__
TEST(Tile, Avx2) {
  if (!kiln::hostHasFeature("avx2") || !kiln::hostHasFeature("fma"))
    GTEST_SKIP() << "needs AVX2";
  expectExact(tileAvx2, 6, 16);
}

// The model always runs, and the instructions themselves too where the processor has them.
TEST(Tile, Avx512) {
  expectExact(tileModelAvx512, 6, 64);
  if (kiln::hostHasFeature("avx512f"))
    expectExact(tileAvx512, 6, 64);
}

TEST(Tile, Avx512Bf16) {
  expectExact(tileModelAvx512Bf16, 6, 64);
  if (kiln::hostHasFeature("avx512bf16"))
    expectExact(tileAvx512Bf16, 6, 64);
}
#endif

} // namespace
