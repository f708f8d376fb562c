// Runs each formula's PTX on random operands, and expects results that are bit-identical to the
// host's.
#include "Snippet.h"

#include <cmath>
#include <fstream>
#include <random>
#include <sstream>

namespace kiln::ptx {
namespace {

template <typename T>
T randomOperand(std::mt19937_64 &random) {
  if constexpr (std::is_same_v<T, float>) {
    std::array<float, 7> edges = {NAN, INFINITY, -INFINITY, 1e-40F, 65520, 1.00390625, -2.5};
    return random() % 8 == 0 ? edges[random() % edges.size()]
                             : std::ldexp(static_cast<int32_t>(random()), random() % 50 - 55);
  } else {
    return static_cast<T>(random()) >> (random() % 2 ? 0 : random() % (8 * sizeof(T)));
  }
}

template <typename Result, typename Operand>
void checkFormula(const char *name, Result (*formula)(Operand, Operand)) {
  static GlobalMemory memory;
  static const Module module =
      parseModule((std::stringstream() << std::ifstream(KILN_FORMULAS).rdbuf()).str(), memory);
  constexpr uint32_t blocks = 32, count = 64 * blocks;
  std::array addresses = {memory.allocate(count * sizeof(Result)),
                          memory.allocate(sizeof(Operand) * 2 * count)};
  auto *results = reinterpret_cast<Result *>(memory.at(addresses[0], count * sizeof(Result)));
  auto *operands =
      reinterpret_cast<Operand *>(memory.at(addresses[1], sizeof(Operand) * 2 * count));
  std::mt19937_64 random(addresses[0]);
  std::generate_n(operands, 2 * count, [&] { return randomOperand<Operand>(random); });

  std::span parameters = std::as_bytes(std::span(addresses));
  runGrid(module.kernels.at(name),
          {{blocks, 1, 1}, {64, 1, 1}, 0, {parameters.begin(), parameters.end()}}, memory);
  for (size_t i = 0; i < count; ++i) {
    Result expected = formula(operands[2 * i], operands[2 * i + 1]);
    if (std::isnan(expected) && std::isnan(results[i]))
      continue;
    ASSERT_EQ(results[i], expected) << +operands[2 * i] << ", " << +operands[2 * i + 1];
  }
}

#define KILN_FORMULA(name, Result, Operand, ...)                                                   \
  TEST(Formula, name) {                                                                            \
    checkFormula<Result, Operand>(                                                                 \
        #name, [](Operand a, [[maybe_unused]] Operand b) -> Result { return __VA_ARGS__; });       \
  }
#include "Formulas.h"

TEST(Formula, FlushesSubnormalsOnlyWhenAsked) {
  EXPECT_EQ(runSnippet("add.rn.f32 %r0, 0f00000001, 0f00000001; st.global.b32 [%own], %r0;"
                       "add.rn.ftz.f32 %r0, 0f00000001, 0f00000001; st.global.b32 [%own+4], %r0;"
                       "setp.eq.ftz.f32 %p0, 0f00000001, 0f00000000;"
                       "selp.b32 %r0, 7, 8, %p0; st.global.b32 [%own+8], %r0;",
                       {9, 9, 9}, 1),
            (Words{2, 0, 7}));
}

// The host compiler may not have this conversion, so the expected bits are written out.
TEST(Formula, RoundsTiesToEvenInBFloat) {
  EXPECT_EQ(
      runSnippet("cvt.rn.bf16x2.f32 %r0, 0f3F808000, 0fBF818000; st.global.b32 [%own], %r0;"
                 "cvt.rn.bf16x2.f32 %r0, 0f7F7FFFFF, 0f3F808001; st.global.b32 [%own+4], %r0;",
                 {0, 0}, 1),
      (Words{0x3f80'bf82, 0x7f80'3f81}));
}

} // namespace
} // namespace kiln::ptx
