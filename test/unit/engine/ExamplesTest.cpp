// What the feed writes into the ports of a program that has no launches, and how many streams a
// program gets.
#include "runtime/engine/Examples.h"
#include "ExpectError.h"
#include "SampleProgram.h"
#include "ScratchDirectory.h"
#include "runtime/device/Stream.h"
#include "runtime/engine/Forward.h"
#include "runtime/pef/CpuFeatures.h"

#include <set>

namespace kiln {
namespace {

using testing::ElementsAre;

class LabelledFeedTest : public testing::Test {
protected:
  /// `labelSpace` is the row space of the labels, and may be `rowSpace`.
  void build(LabelKind labels, const char *rowSpace, std::string_view labelSpace) {
    using enum pef::InputSize;
    program.model->label_kind = labels;
    program.model->max_seq_length = program.model->vocabulary_size = 10;
    addSpace(program, "sequences", 10, Sequences);
    addSpace(program, rowSpace, 10, std::string_view(rowSpace) == "tokens" ? Tokens : PaddedTokens);
    addSpace(program, "labelled", 10, LabelledTokens);
    append(program.entry_points).role = pef::EntryRole::Accumulate;
    for (const char *name : {"input_ids", "rng_keys", "sequence_ids"})
      addPort(name, rowSpace);
    addPort("labels", labelSpace);
    addPort("label_weights", labelSpace).type = pef::ElementType::F32;
    if (labelSpace == "labelled")
      addPort("labelled_rows", labelSpace);
    device.emplace(program, asBytes(contentsOf(KILN_TEST_IMAGE)), 1);
    stream.emplace(*device);
    feed.emplace(program, pef::EntryRole::Accumulate);
  }

  pef::BufferT &addPort(const char *name, std::string_view space) {
    append(program.entry_points[0]->inputs) = {
        {}, name, uint32_t(program.buffers.size()), pef::roleNamed<pef::PortRole>(name)};
    pef::BufferT &buffer = append(program.buffers);
    buffer = {{}, name, pef::Storage::Arena, program.arena_bytes, 128, pef::ElementType::I32};
    buffer.space = space == "sequences" ? 0 : space == "labelled" ? 2 : 1;
    buffer.shape.assign(space == "sequences", 2);
    program.arena_bytes += buffer.size;
    return buffer;
  }

  void write(const std::vector<size_t> &members, RngKey rngKey = {}) {
    feed->write(batch, members, feed->computeLossWeights(batch, 12), rngKey, *stream);
  }

  template <typename T = int32_t>
  std::vector<T> port(std::string_view name) {
    std::span<T> values =
        stream->input<T>(pef::EntryRole::Accumulate, pef::roleNamed<pef::PortRole>(name));
    return {values.begin(), values.end()};
  }

  std::vector<Example> batch = {
      {{{1, 2, 3}}, {7, ignoredLabel, 8}}, {{{4}}, {ignoredLabel}}, {{{5, 6}}, {ignoredLabel, 9}}};
  pef::ProgramT program = emptyProgram({{}, "generic", std::string(hostArchitecture())});
  std::optional<Device> device;
  std::optional<Stream> stream;
  std::optional<LabelledFeed> feed;
};

TEST_F(LabelledFeedTest, ListsLabelledRows) {
  build(LabelKind::Token, "tokens", "labelled");
  write({2, 0});
  EXPECT_THAT(port("sequence_ids"), ElementsAre(0, 0, 1, 1, 1));
  EXPECT_THAT(port("labelled_rows"), ElementsAre(1, 2, 4));
  EXPECT_THAT(port("labels"), ElementsAre(9, 7, 8));
  EXPECT_THAT(port<float>("label_weights"), ElementsAre(4, 4, 4));
  write({1});
  EXPECT_THAT(port("labelled_rows"), ElementsAre());
}

TEST_F(LabelledFeedTest, GivesPaddingNoWeight) {
  build(LabelKind::Token, "positions", "positions");
  write({2, 0});
  EXPECT_THAT(port("sequence_ids"), ElementsAre(0, 0, 0, 1, 1, 1));
  EXPECT_THAT(port("labels"), ElementsAre(0, 9, 0, 7, 0, 8));
  EXPECT_THAT(port<float>("label_weights"), ElementsAre(0, 4, 0, 4, 0, 4));
}

TEST_F(LabelledFeedTest, AveragesStartsAndEndsApart) {
  build(LabelKind::Span, "tokens", "sequences");
  batch[0].labels = {1, 2};
  batch[1].labels = {0, 0};
  batch[2].labels = {1, ignoredLabel};
  write({2, 0});
  EXPECT_THAT(port("labels"), ElementsAre(1, 0, 1, 2));
  EXPECT_THAT(port<float>("label_weights"), ElementsAre(2, 0, 2, 3));
  batch[0].labels = {1, 3};
  EXPECT_BAD_INPUT(write({0}), "the label 3 is out of range");
}

TEST_F(LabelledFeedTest, ChecksEveryIndex) {
  build(LabelKind::Token, "tokens", "labelled");
  EXPECT_BAD_INPUT(feed->check({{{1}}, {10}}), "the label 10");
  EXPECT_BAD_INPUT(feed->check({{{1}}, {-1}}), "the label -1");
  EXPECT_BAD_INPUT(feed->check({{{1}}, {1, 1}}), "2 labels");
  EXPECT_BAD_INPUT(feed->check({{{10}}, {1}}), "input_ids holds 10");
}

TEST_F(LabelledFeedTest, KeysDropoutByExampleAndNotByRow) {
  build(LabelKind::Token, "tokens", "labelled");
  write({0, 1, 2}, {1, 2});
  std::vector<int32_t> together = port("rng_keys");
  write({2}, {1, 2});
  EXPECT_THAT(port("rng_keys"), ElementsAre(together[4], together[5]));

  std::set<int32_t> seen;
  for (RngKey key : {RngKey{1, 2}, {2, 1}, {1, 3}, {2, 2}}) {
    write({0, 1, 2}, key);
    for (int32_t rngKey : port("rng_keys"))
      EXPECT_TRUE(seen.insert(rngKey).second);
  }
}

TEST_F(LabelledFeedTest, RefusesAnInputThatItCannotCompute) {
  build(LabelKind::Token, "tokens", "labelled");
  addPort("my_own_tensor", "tokens");
  EXPECT_BAD_INPUT(Feed(program, pef::EntryRole::Accumulate), "'my_own_tensor' has no role");
}

TEST(StreamCount, KeepsToTheMemoryBudget) {
  pef::ProgramT program = sampleProgram();
  program.arena_bytes = 100 << 20;
  EXPECT_EQ(streamCount(program, 4), 4U);
  program.memory_budget = 400 << 20;
  EXPECT_EQ(streamCount(program, 3), 3U);
  EXPECT_EQ(streamCount(program, 4), 1U);
  program.required_features.emplace_back(pef::trainingFeature);
  EXPECT_EQ(streamCount(program, 2), 1U);
}

} // namespace
} // namespace kiln
