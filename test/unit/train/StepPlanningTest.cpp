// Schedules, shuffling, packing and loss scaling.
#include "ExpectError.h"
#include "runtime/engine/Examples.h"
#include "runtime/engine/Packing.h"
#include "runtime/train/Sampler.h"
#include "runtime/train/Step.h"

#include <numeric>
#include <random>
#include <ranges>

namespace kiln {
namespace {

using testing::ElementsAre;

std::vector<uint64_t> dueSteps(const Interval &cadence, uint64_t total) {
  std::vector<uint64_t> steps;
  for (uint64_t step = 0; step <= total; ++step)
    if (cadence.isDueAfter(step))
      steps.push_back(step);
  return steps;
}

TEST(Schedule, CountsStepsAndIntervalsAsTheTrainerDoes) {
  Schedule schedule({.gradientAccumulationSteps = 2,
                     .numTrainEpochs = 2.1,
                     .warmupRatio = 0.15,
                     .loggingSteps = 4,
                     .evalStrategy = Strategy::Epoch,
                     .saveSteps = 0.3},
                    /*examples=*/35, /*batchSize=*/4);
  EXPECT_EQ(schedule.stepsPerEpoch, 5u);
  EXPECT_EQ(schedule.totalSteps, 11u);
  EXPECT_EQ(schedule.warmupSteps, 2u);
  EXPECT_DOUBLE_EQ(schedule.epochsAfter(11), 2 + 2.0 / 9);
  EXPECT_THAT(dueSteps(schedule.logging, 11), ElementsAre(4, 8));
  EXPECT_THAT(dueSteps(schedule.evaluation, 11), ElementsAre(5, 10, 11));
  EXPECT_THAT(dueSteps(schedule.saving, 11), ElementsAre(4, 8, 11));
  for (auto [done, left] : {std::pair{0, 3u}, {4, 2u}, {10, 1u}, {11, 0u}})
    EXPECT_EQ(schedule.savesAfter(done), left);
  EXPECT_BAD_INPUT(Schedule({.maxSteps = 0}, 1, 1), "--max_steps is 0");
  EXPECT_BAD_INPUT(Schedule({.saveSteps = 2.5}, 1, 1), "--save_steps is 2.5");
}

TEST(Sampler, EachEpochHasEveryExampleOnceInAnOrderOfItsOwn) {
  Schedule schedule({}, 35, 8);
  ExampleList examples{std::vector<Example>(35)};
  auto epochOf = [&](uint64_t seed, uint64_t epoch) {
    std::vector<size_t> order;
    for (uint64_t step = 0; step < 5; ++step) {
      // A new Sampler for each step simulates a resumed run.
      Sampler shuffle(schedule, examples, seed);
      std::span<const size_t> batch = shuffle.batchAfter(epoch * 5 + step);
      EXPECT_EQ(batch.size(), step < 4 ? 8u : 3u);
      order.insert(order.end(), batch.begin(), batch.end());
    }
    return order;
  };
  std::vector<size_t> all(35);
  std::iota(all.begin(), all.end(), 0);
  EXPECT_TRUE(std::ranges::is_permutation(epochOf(1, 1), all));
  EXPECT_NE(epochOf(1, 0), all);
  EXPECT_NE(epochOf(1, 0), epochOf(1, 1));
  EXPECT_NE(epochOf(1, 0), epochOf(2, 0));
}

/// Examples that have one text each.
struct NumberedTexts final : TrainingSet {
  std::vector<uint32_t> texts;

  size_t size() const override { return texts.size(); }
  Example example(size_t /*index*/, uint64_t /*epoch*/, uint64_t /*seed*/) const override {
    return {};
  }
  std::span<const uint32_t> exclusiveTexts(size_t index) const override {
    return {&texts[index], 1};
  }
};

TEST(Sampler, ARepeatedTextWaitsForALaterBatchOrIsLeftOut) {
  NumberedTexts examples;
  examples.texts = {7, 7, 7, 1, 2, 3};
  Schedule schedule({}, 6, 3);
  Sampler sampler(schedule, examples, std::nullopt);
  EXPECT_THAT(sampler.batchAfter(0), ElementsAre(0, 3, 4));
  EXPECT_THAT(sampler.batchAfter(1), ElementsAre(1, 5));
  EXPECT_EQ(sampler.countLeftOut(), 1u);
}

/// The rows of each micro-batch. Checks that they fit and hold every example once.
std::vector<size_t> packedRows(const std::vector<size_t> &lengths, const BatchLimits &limits,
                               size_t replicas = 1) {
  std::vector<Sequence> batch(lengths.size());
  for (size_t i = 0; i < batch.size(); ++i)
    batch[i].ids.resize(lengths[i]);
  std::vector<size_t> rows, uses(batch.size());
  std::vector<const Sequence *> sequences(batch.size());
  std::ranges::transform(batch, sequences.begin(), [](auto &sequence) { return &sequence; });
  std::vector<Packing> packings = packBatch(sequences, limits, replicas);
  for (const std::vector<size_t> &members : std::views::join(packings)) {
    MicroBatch micro;
    for (size_t member : members) {
      EXPECT_TRUE(micro.hasRoomFor(batch[member], limits));
      micro.add(batch[member]);
      ++uses[member];
    }
    rows.push_back(limits.padded ? micro.longest * members.size() : micro.tokens);
  }
  EXPECT_THAT(uses, testing::Each(1));
  return rows;
}

TEST(Packing, MakesFewAndEvenMicroBatches) {
  EXPECT_THAT(packedRows(std::vector<size_t>(10, 10), {8, 30}), ElementsAre(30, 30, 20, 20));
  EXPECT_THAT(packedRows({3, 3, 2, 2, 2}, {8, 6}), ElementsAre(6, 6));
  EXPECT_THAT(packedRows({5, 5, 1, 1, 1, 1}, {3, 10}), ElementsAre(7, 7));
  EXPECT_THAT(packedRows({2, 9, 3, 10, 2, 3}, {8, 20, /*padded=*/true}), ElementsAre(20, 12));
}

TEST(Packing, BalancesReplicasByTokens) {
  EXPECT_THAT(packedRows({1, 1, 9, 2, 2, 3}, {8, 30}, /*replicas=*/2), ElementsAre(9, 9));
  EXPECT_THAT(packedRows({6, 6, 6, 6}, {8, 6}, /*replicas=*/2), ElementsAre(6, 6, 6, 6));
  EXPECT_THAT(packedRows({4}, {8, 30}, /*replicas=*/3), ElementsAre(4));
}

TEST(Packing, KeepsTheLimitsForAnyLengths) {
  std::mt19937 random(1);
  for (int round = 0; round < 200; ++round) {
    std::vector<size_t> lengths(1 + random() % 40);
    for (size_t &length : lengths)
      length = 1 + random() % 50;
    BatchLimits limits{1 + random() % 12, 50 + random() % 200, round % 2 == 0};
    EXPECT_THAT(packedRows(lengths, limits), testing::Each(testing::Gt(0u)));
  }
}

TEST(LossScale, HalvesOnOverflowAndDoublesAfterTheGrowthInterval) {
  LossScale scale;
  scale.recordFiniteStep();
  EXPECT_TRUE(scale.backOff());
  for (int step = 0; step < 1999; ++step)
    scale.recordFiniteStep();
  EXPECT_EQ(scale.factor, 32768);
  scale.recordFiniteStep();
  EXPECT_EQ(scale.factor, 65536);
  while (scale.backOff()) {
  }
  EXPECT_EQ(scale.factor, LossScale::minFactor);
}

} // namespace
} // namespace kiln
