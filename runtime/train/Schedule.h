// What happens at each step of a run: its examples, its learning rate, and the chores after it.
#pragma once

#include "runtime/train/TrainOptions.h"

#include <span>
#include <vector>

namespace kiln {

/// A chore that recurs: logging, evaluating or saving.
struct Cadence {
  /// Zero for never.
  uint64_t period = 0;
  /// A further step after which it is due, or zero.
  uint64_t extraStep = 0;

  /// Steps count from 1.
  bool isDueAfter(uint64_t step) const {
    return step > 0 && (step == extraStep || (period > 0 && step % period == 0));
  }
};

/// All of it follows from the flags and the number of examples, as it does in the Trainer.
class Schedule {
public:
  /// Throws for flags that make no sense together.
  Schedule(const TrainOptions &options, uint64_t examples, uint64_t batchSize);

  /// The rate of the update that follows `updates` others.
  double learningRate(uint64_t updates) const;

  /// The epochs that `steps` steps amount to.
  double epochsAfter(uint64_t steps) const;

  /// How many checkpoints are still to be written after `steps` steps.
  uint64_t savesAfter(uint64_t steps) const;

  uint64_t examples, batchSize;
  /// The examples of a step. The last step of an epoch may have fewer.
  uint64_t globalBatchSize;
  uint64_t stepsPerEpoch, totalSteps, warmupSteps;
  Cadence logging, evaluation, saving;

private:
  double peakRate;
  Decay decay;
};

/// The order of the examples, which depends on the seed and the epoch alone.
class Shuffle {
public:
  Shuffle(const Schedule &schedule, uint64_t seed) : schedule(schedule), seed(seed) {}

  /// The examples of the step that follows `steps` others. Valid until the next call.
  std::span<const size_t> batchAfter(uint64_t steps);

private:
  const Schedule &schedule;
  uint64_t seed;
  std::optional<uint64_t> shuffledEpoch;
  std::vector<size_t> order;
};

} // namespace kiln
