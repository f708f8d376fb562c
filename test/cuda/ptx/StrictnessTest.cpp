// Tests what the interpreter rejects, each case next to a similar one that it accepts.
#include "Snippet.h"

namespace kiln::ptx {
namespace {

TEST(Strictness, RefusesWhatItDoesNotKnow) {
  EXPECT_FAULT(runSnippet("tcgen05.wait::ld.sync.aligned;", {0}), "line 10: 'tcgen05.wait::ld");
  EXPECT_FAULT(runSnippet("add.rz.f32 %r0, %r0, %r0;", {0}), "'add.rz.f32' is not an instruction");
  EXPECT_FAULT(runSnippet("add.s32 %r0, %r0, %rd0;", {0}), "operand 3 of 'add.s32'");
  EXPECT_FAULT(runSnippet("add.s32 %r0, %r0, %r20;", {0}), "'%r20' is not declared");
  EXPECT_FAULT(runSnippet("bra nowhere;", {0}), "no label nowhere");
}

TEST(Strictness, ChecksBoundsAndAlignment) {
  EXPECT_FAULT(runSnippet("st.global.b32 [%own], 1;", Words(31)), "out of the bounds");
  EXPECT_FAULT(runSnippet("ld.global.b32 %r0, [%own+-4];", Words(32)), "at offset -4");
  EXPECT_FAULT(runSnippet("ld.global.v2.b32 {%r0, %r1}, [%own];", Words(64)), "misaligned");
  EXPECT_FAULT(runSnippet("st.shared.b32 [%slot+900], 1;", {0}), "1024 bytes of shared memory");
}

TEST(Strictness, PoisonsFreshMemoryButNotVariables) {
  EXPECT_EQ(runSnippet("ld.shared.b32 %r0, [%slot]; st.global.b32 [%own], %r0;", {0}, 1),
            Words{~0U});
  EXPECT_EQ(runSnippet("mov.u64 %rd0, table; mad.wide.u32 %rd0, %t, 4, %rd0;"
                       "ld.global.nc.b32 %r0, [%rd0]; st.global.b32 [%own], %r0;",
                       {0, 0}, 2),
            (Words{0x201, 7}));
  GlobalMemory memory;
  EXPECT_EQ(*memory.at(memory.allocate(1 << 20) + 99999, 1), std::byte{poison});
}

/// Each thread writes its word of the tile and reads that of thread %t ^ distance.
std::string swapThroughTile(int distance, std::string_view between, std::string_view after = "") {
  return fmt::format(
      "st.shared.b32 [%slot], %t; {} xor.b32 %r0, %slot, {}; ld.shared.b32 %r1, [%r0];"
      "st.global.b32 [%own], %r1; {}",
      between, 4 * distance, after);
}

TEST(Strictness, FindsMissingBarriers) {
  EXPECT_EQ(runSnippet(swapThroughTile(32, "bar.sync 0;"), Words(64), 64),
            wordsFrom(64, [](uint32_t i) { return i ^ 32; }));
  EXPECT_EQ(runSnippet(swapThroughTile(1, "bar.warp.sync -1;"), Words(64), 64)[40], 41);
  EXPECT_FAULT(runSnippet(swapThroughTile(32, ""), Words(64), 64), "a race");
  EXPECT_FAULT(runSnippet(swapThroughTile(1, ""), Words(64), 64), "a race");
  EXPECT_FAULT(runSnippet(swapThroughTile(32, "bar.warp.sync -1;"), Words(64), 64), "a race");
  EXPECT_FAULT(
      runSnippet(swapThroughTile(32, "bar.sync 0;", "st.shared.b32 [%slot], 99;"), Words(64), 64),
      "a race");
}

TEST(Strictness, AWriterRacesWithEveryEarlierReader) {
  EXPECT_FAULT(runSnippet("ld.shared.b32 %r0, [tile]; setp.eq.s32 %p0, %t, 31;"
                          "@%p0 st.shared.b32 [tile], 1;",
                          {0}),
               "other threads read");
}

TEST(Strictness, FindsRacesBetweenBlocks) {
  const char *add = "ld.global.b32 %r0, [%own]; add.s32 %r0, %r0, 1; st.global.b32 [%own], %r0;";
  EXPECT_EQ(runSnippet(add, {5}, 1), Words{6});
  EXPECT_FAULT(runSnippet(add, {5}, 1, 2), "another block");
  EXPECT_EQ(runSnippet("red.global.add.u32 [%base], 1;", {5}, 32, 2), Words{69});
  EXPECT_EQ(runSnippet("st.global.b32 [%base], 3;", {5}, 32, 2), Words{3});
}

std::string copyThenRead(std::string_view wait) {
  return fmt::format("cp.async.ca.shared.global [%slot], [%own], 4; cp.async.commit_group;"
                     "cp.async.ca.shared.global [%slot+128], [%own], 4, 0; cp.async.commit_group;"
                     "{} ld.shared.b32 %r0, [%slot]; st.global.b32 [%own+4], %r0;",
                     wait);
}

TEST(Strictness, ACopyArrivesOnlyAtTheWaitThatCoversIt) {
  EXPECT_EQ(runSnippet(copyThenRead("cp.async.wait_group 1;"), {8, 0}, 1), (Words{8, 8}));
  EXPECT_EQ(runSnippet(copyThenRead("cp.async.wait_all; add.s32 %slot, %slot, 128;"), {8, 1}, 1),
            (Words{8, 0}));
  for (const char *wait : {"", "bar.sync 0;", "cp.async.wait_group 2;",
                           "cp.async.wait_group 1; add.s32 %slot, %slot, 128;"})
    EXPECT_FAULT(runSnippet(copyThenRead(wait), {8, 0}, 1), "has not waited for");
  EXPECT_FAULT(runSnippet(copyThenRead("cp.async.wait_all; xor.b32 %slot, %slot, 4;"), Words(3), 2),
               "no barrier between");
}

TEST(Strictness, FindsDivergentBarriersAndEndlessLoops) {
  EXPECT_FAULT(runSnippet("setp.lt.u32 %p0, %t, 5; @%p0 bra other; bar.sync 0; ret;"
                          "other: bar.sync 0;",
                          {0}),
               "never come");
  EXPECT_EQ(runSnippet("setp.gt.u32 %p0, %t, 0; @%p0 bra end; bar.sync 0;"
                       "st.global.b32 [%own], 1; end: ret;",
                       {0}),
            Words{1});
  EXPECT_FAULT(runSnippet("again: bra again;", {0}), "does not end");
}

} // namespace
} // namespace kiln::ptx
