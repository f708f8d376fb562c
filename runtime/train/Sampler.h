// Chooses the examples of each step. The choice depends only on the seed and the epoch.
#pragma once

#include "runtime/train/Schedule.h"

#include <span>
#include <vector>

namespace kiln {

class TrainingSet;

class Sampler {
public:
  /// The schedule and the examples must outlive this. Without a seed, the order is the file's.
  Sampler(const Schedule &schedule, const TrainingSet &examples, std::optional<uint64_t> seed)
      : schedule(schedule), examples(examples), seed(seed) {}

  /// The example indices for the next step after `steps` steps. Valid until the next call.
  std::span<const size_t> batchAfter(uint64_t steps);

  /// How many examples the current epoch leaves out, because every batch with room for them already
  /// has one of their texts.
  size_t countLeftOut() const;

private:
  std::vector<size_t> shuffle(uint64_t epoch) const;
  void fillBatches(std::span<const size_t> order);

  const Schedule &schedule;
  const TrainingSet &examples;
  std::optional<uint64_t> seed;
  std::optional<uint64_t> currentEpoch;
  std::vector<std::vector<size_t>> batches;
};

} // namespace kiln
