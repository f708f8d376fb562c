// What happens at each step of a run: its learning rate, and whether it is followed by logging,
// evaluation or saving.
#pragma once

#include "runtime/train/TrainOptions.h"

namespace kiln {

/// How often a run logs, evaluates or saves.
struct Interval {
  /// Zero for never.
  uint64_t period = 0;
  /// One additional step after which the action is due, or zero.
  uint64_t extraStep = 0;

  /// Steps count from 1.
  bool isDueAfter(uint64_t step) const {
    return step > 0 && (step == extraStep || (period > 0 && step % period == 0));
  }
};

/// The schedule follows entirely from the flags and the number of examples, as in the Trainer.
class Schedule {
public:
  /// Throws for flags that make no sense together.
  Schedule(const TrainOptions &options, uint64_t examples, uint64_t batchSize);

  /// The learning rate after `updates` updates.
  double learningRate(uint64_t updates) const;

  /// The epochs that `steps` steps amount to.
  double epochsAfter(uint64_t steps) const;

  /// How many checkpoints are still to be written after `steps` steps.
  uint64_t savesAfter(uint64_t steps) const;

  uint64_t examples, batchSize;
  /// The number of examples in a step. The last step of an epoch may have fewer.
  uint64_t globalBatchSize;
  uint64_t stepsPerEpoch, totalSteps, warmupSteps;
  Interval logging, evaluation, saving;

private:
  double peakRate;
  LrSchedulerType decay;
};

} // namespace kiln
