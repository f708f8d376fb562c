// Holds the interpreter's tensor-core instructions to the layouts in CuTe, NVIDIA's own description
// of which lane and register holds each element. Nothing here states a layout itself.
#include "Snippet.h"

#include <cute/tensor.hpp>
#include <fmt/ranges.h>

#include <algorithm>
#include <random>
#include <set>

namespace kiln::ptx {
namespace {

/// Lane l's register %r<i> is word 32 i + l of the buffer.
std::string loadRegisters(int count) {
  std::string text;
  for (int i = 0; i < count; ++i)
    text += fmt::format("ld.global.b32 %r{}, [%own+{}];", i, 4 * warpLanes * i);
  return text;
}

std::string storeRegisters(int count) {
  std::string text;
  for (int i = 0; i < count; ++i)
    text += fmt::format("st.global.b32 [%own+{}], %r{};", 4 * warpLanes * i, i);
  return text;
}

/// The vector operand that names the registers which hold `words`, from %r<first> on.
std::string registerList(size_t first, const Words &words) {
  std::vector<std::string> names(words.size() / warpLanes);
  for (std::string &name : names)
    name = fmt::format("%r{}", first++);
  return fmt::format("{{{}}}", fmt::join(names, ", "));
}

/// Distributes a column-major matrix over the registers. `Layout` maps a lane and one of its values
/// to an element, and a lane's values fill its registers from the low bits up.
template <typename Element, typename Layout>
Words distribute(const std::vector<float> &matrix) {
  using Bits = cute::uint_bit_t<8 * sizeof(Element)>;
  constexpr int perWord = 4 / sizeof(Element), values = cute::size<1>(Layout());
  Words words(warpLanes * values / perWord);
  for (int lane = 0; lane < warpLanes; ++lane)
    for (int value = 0; value < values; ++value)
      words[value / perWord * warpLanes + lane] |=
          uint32_t{std::bit_cast<Bits>(Element(matrix[Layout()(lane, value)]))}
          << 16 * (value % perWord);
  return words;
}

/// Multiplies random small integers, whose sums are exact.
template <typename Operation>
void checkMma(std::string_view shape, std::string_view type) {
  using Traits = cute::MMA_Traits<Operation>;
  constexpr typename Traits::Shape_MNK sizes;
  constexpr int m = cute::get<0>(sizes), n = cute::get<1>(sizes), k = cute::get<2>(sizes);
  std::mt19937 random(1);
  auto draw = [&](int count) {
    std::vector<float> matrix(count);
    std::ranges::generate(matrix, [&] { return static_cast<int>(random() % 201) - 100; });
    return matrix;
  };
  // CuTe indexes B by (n, k).
  std::vector<float> a = draw(m * k), b = draw(n * k), c = draw(m * n), d = c;
  for (int row = 0; row < m; ++row)
    for (int column = 0; column < n; ++column)
      for (int i = 0; i < k; ++i)
        d[row + m * column] += a[row + m * i] * b[column + n * i];

  Words words;
  auto append = [&](const Words &fragment) {
    std::string operand = registerList(words.size() / warpLanes, fragment);
    words.insert(words.end(), fragment.begin(), fragment.end());
    return operand;
  };
  std::string lhs = append(distribute<typename Traits::ValTypeA, typename Traits::ALayout>(a));
  std::string rhs = append(distribute<typename Traits::ValTypeB, typename Traits::BLayout>(b));
  std::string addend = append(distribute<float, typename Traits::CLayout>(c));
  Words expected = distribute<float, typename Traits::CLayout>(d);
  words = runSnippet(fmt::format("{} mma.sync.aligned.{}.row.col.f32.{}.{}.f32 {}, {}, {}, {}; {}",
                                 loadRegisters(words.size() / warpLanes), shape, type, type,
                                 registerList(0, expected), lhs, rhs, addend,
                                 storeRegisters(expected.size() / warpLanes)),
                     words);
  words.resize(expected.size());
  EXPECT_EQ(words, expected) << shape << " in " << type;
}

TEST(Cute, AgreesOnMmaIn16Bits) {
  checkMma<cute::SM80_16x8x16_F32F16F16F32_TN>("m16n8k16", "f16");
  checkMma<cute::SM80_16x8x16_F32BF16BF16F32_TN>("m16n8k16", "bf16");
  checkMma<cute::SM75_16x8x8_F32F16F16F32_TN>("m16n8k8", "f16");
  checkMma<cute::SM80_16x8x8_F32BF16BF16F32_TN>("m16n8k8", "bf16");
}

TEST(Cute, AgreesOnMmaInTf32) { checkMma<cute::SM80_16x8x8_F32TF32TF32F32_TN>("m16n8k8", "tf32"); }

/// The layouts map a lane and a bit of its row, or of its registers, to a bit of the whole copy.
template <typename Operation>
void checkLdmatrix(std::string_view modifiers) {
  typename cute::Copy_Traits<Operation>::SrcLayout source;
  typename cute::Copy_Traits<Operation>::DstLayout destination;
  constexpr int elementBits = 16, rowWords = 4, registers = cute::size<1>(destination) / 32;

  // Each element holds its own position in the copy. Lanes that CuTe shows as repeating an earlier
  // lane's row are ignored by the instruction, so their rows hold something else.
  Words rows(size_t{rowWords} * warpLanes, ~0U), expected(size_t{registers} * warpLanes);
  auto wordOf = [](auto layout, int lane, int word) -> uint32_t {
    return layout(lane, 32 * word) / elementBits |
           layout(lane, 32 * word + elementBits) / elementBits << elementBits;
  };
  std::set<int> given;
  for (int lane = 0; lane < warpLanes; ++lane) {
    if (given.insert(source(lane, 0)).second)
      for (int word = 0; word < rowWords; ++word)
        rows[word * warpLanes + lane] = wordOf(source, lane, word);
    for (int word = 0; word < registers; ++word)
      expected[word * warpLanes + lane] = wordOf(destination, lane, word);
  }
  // The rows are scattered over shared memory, so that only each lane's address can find them.
  Words words = runSnippet(fmt::format(R"({}
      mul.lo.s32 %r4, %t, 11; and.b32 %r4, %r4, 63; mov.u32 %r5, tile; mad.lo.s32 %r4, %r4, 16, %r5;
      st.shared.v4.b32 [%r4], {{%r0, %r1, %r2, %r3}}; bar.sync 0;
      ldmatrix.sync.aligned.m8n8.{}.shared.b16 {}, [%r4]; {})",
                                       loadRegisters(rowWords), modifiers,
                                       registerList(0, expected), storeRegisters(registers)),
                           rows);
  words.resize(expected.size());
  EXPECT_EQ(words, expected) << modifiers;
}

TEST(Cute, AgreesOnLdmatrix) {
  checkLdmatrix<cute::SM75_U32x1_LDSM_N>("x1");
  checkLdmatrix<cute::SM75_U32x2_LDSM_N>("x2");
  checkLdmatrix<cute::SM75_U32x4_LDSM_N>("x4");
}

TEST(Cute, AgreesOnTransposedLdmatrix) {
  checkLdmatrix<cute::SM75_U16x2_LDSM_T>("x1.trans");
  checkLdmatrix<cute::SM75_U16x4_LDSM_T>("x2.trans");
  checkLdmatrix<cute::SM75_U16x8_LDSM_T>("x4.trans");
}

TEST(Cute, AgreesOnRoundingToTf32) {
  // Zero, a subnormal, numbers around ties of either parity, the greatest number, and infinity.
  constexpr std::array<uint32_t, 8> magnitudes = {0,          0x1800,     0x3f800fff, 0x3f801000,
                                                  0x3f803000, 0x3fffffff, 0x7f7fffff, 0x7f800000};
  Words words = wordsFrom(16, [&](uint32_t i) { return magnitudes[i / 2] | i << 31; });
  Words expected = wordsFrom(16, [&](uint32_t i) {
    cutlass::tfloat32_t rounded(std::bit_cast<float>(words[i]));
    return std::bit_cast<uint32_t>(static_cast<float>(rounded));
  });
  std::string convert = loadRegisters(1) + "cvt.rna.tf32.f32 %r0, %r0;" + storeRegisters(1);
  EXPECT_EQ(runSnippet(convert, words, 16), expected);
}

} // namespace
} // namespace kiln::ptx
