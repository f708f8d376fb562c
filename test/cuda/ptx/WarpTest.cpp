// The instructions in which a warp's lanes act together.
#include "Snippet.h"
#include "test/cuda/interpreter/Types.h"

namespace kiln::ptx {
namespace {

Words resultsOf(std::string_view instructions) {
  return runSnippet(fmt::format("{} st.global.b32 [%own], %r0;", instructions), Words(32));
}

TEST(Warp, Shuffles) {
  EXPECT_EQ(resultsOf("shfl.sync.bfly.b32 %r0, %t, 5, 31, -1;"),
            wordsFrom(32, [](uint32_t i) { return i ^ 5; }));
  EXPECT_EQ(resultsOf("shfl.sync.up.b32 %r0, %t, 3, 0, -1;"),
            wordsFrom(32, [](uint32_t i) { return i < 3 ? i : i - 3; }));
  EXPECT_EQ(resultsOf("shfl.sync.down.b32 %r1|%p0, %t, 2, 0x181f, -1; selp.b32 %r0, %r1, 99, %p0;"),
            wordsFrom(32, [](uint32_t i) { return i % 8 < 6 ? i + 2 : 99; }));
  EXPECT_EQ(resultsOf("shfl.sync.idx.b32 %r0, %t, 1, 0x1c1f, -1;"),
            wordsFrom(32, [](uint32_t i) { return i / 4 * 4 + 1; }));
}

TEST(Warp, AShuffleWaitsForLanesThatWentAheadInTheCode) {
  EXPECT_EQ(resultsOf("mov.b32 %r1, 1; setp.eq.s32 %p0, %t, 7; @%p0 bra cold;"
                      "back: shfl.sync.idx.b32 %r0, %r1, 7, 31, -1; bra end;"
                      "cold: mov.b32 %r1, 2; bra back; end:"),
            Words(32, 2));
}

TEST(Warp, Votes) {
  EXPECT_EQ(resultsOf("setp.lt.u32 %p0, %t, 5; vote.sync.ballot.b32 %r0, %p0, -1;"), Words(32, 31));
  EXPECT_EQ(resultsOf("setp.lt.u32 %p0, %t, 5; vote.sync.any.pred %p1, %p0, -1;"
                      "vote.sync.all.pred %p2, %p0, -1; selp.b32 %r0, 1, 0, %p1; @%p2 trap;"),
            Words(32, 1));
}

/// The usual idiom, on row-major A[16][16] and B[16][8] of small integers, whose sums are exact.
template <typename Format>
void checkMatmul(std::string_view type) {
  auto a = [](int m, int k) { return (m * 5 + k * k) % 17 - 8; };
  auto b = [](int k, int n) { return (k * 3 + n * n * 2) % 13 - 6; };
  auto element = [&](int i) -> uint32_t {
    return Format::narrow(i < 256 ? a(i / 16, i % 16) : b(i / 8 - 32, i % 8));
  };
  Words words =
      runSnippet(fmt::format(R"(
        mad.wide.u32 %rd0, %t, 16, %base; shl.b32 %r0, %t, 4;
        cp.async.cg.shared.global [%r0], [%rd0], 16; cp.async.cg.shared.global [%r0+512], [%rd0+512], 16;
        cp.async.wait_all; bar.sync 0;
        and.b32 %r1, %t, 15; and.b32 %r2, %t, 16; mad.lo.s32 %r2, %r1, 32, %r2; shl.b32 %r1, %r1, 4;
        ldmatrix.sync.aligned.m8n8.x4.shared.b16 {{%r4, %r5, %r6, %r7}}, [%r2];
        ldmatrix.sync.aligned.m8n8.x2.trans.shared.b16 {{%r8, %r9}}, [%r1+512];
        mov.b32 %r3, 0f3F800000;
        mma.sync.aligned.m16n8k16.row.col.f32.{0}.{0}.f32 {{%r10, %r11, %r12, %r13}},
          {{%r4, %r5, %r6, %r7}}, {{%r8, %r9}}, {{%r3, %r3, %r3, %r3}};
        mad.wide.u32 %rd0, %t, 8, %base;
        st.global.v2.b32 [%rd0], {{%r10, %r11}}; st.global.v2.b32 [%rd0+256], {{%r12, %r13}};)",
                             type),
                 wordsFrom(256, [&](int i) { return element(2 * i) | element(2 * i + 1) << 16; }));
  for (int i = 0; i < 128; ++i) {
    int sum = 1;
    for (int k = 0; k < 16; ++k)
      sum += a(i / 8, k) * b(k, i % 8);
    EXPECT_EQ(std::bit_cast<float>(words[i]), sum) << "element " << i;
  }
}

TEST(Warp, MultipliesTheFragmentsThatLdmatrixLoads) {
  checkMatmul<Half>("f16");
  checkMatmul<BFloat>("bf16");
}

TEST(Warp, Tf32IgnoresTheLowBitsOfAnOperandThatWasNotRounded) {
  auto product = [](std::string_view convert) {
    return resultsOf(
        fmt::format(R"(mov.b32 %r4, 0x3f801fff; {} mov.b32 %r5, 0f3F800000; mov.b32 %r6, 0;
        mma.sync.aligned.m16n8k8.row.col.f32.tf32.tf32.f32 {{%r0, %r1, %r2, %r3}},
          {{%r4, %r4, %r4, %r4}}, {{%r5, %r5}}, {{%r6, %r6, %r6, %r6}};)",
                    convert));
  };
  EXPECT_EQ(product(""), Words(32, std::bit_cast<uint32_t>(8.0F)));
  EXPECT_EQ(product("cvt.rna.tf32.f32 %r4, %r4;"), Words(32, std::bit_cast<uint32_t>(8 + 0x1p-7F)));
}

TEST(Warp, TensorCoresNeedEveryLane) {
  EXPECT_FAULT(runSnippet("ldmatrix.sync.aligned.m8n8.x1.shared.b16 {%r0}, [tile];", {0}, 31),
               "never come");
}

} // namespace
} // namespace kiln::ptx
