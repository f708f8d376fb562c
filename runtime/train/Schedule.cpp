// Counts steps, warms up and decays as `transformers` does.
#include "runtime/train/Schedule.h"

#include "runtime/base/Error.h"

#include <algorithm>
#include <cmath>
#include <numbers>

namespace kiln {

static uint64_t groupsOf(uint64_t size, uint64_t count) { return (count + size - 1) / size; }

static uint64_t countSteps(double value, uint64_t totalSteps, std::string_view flag) {
  if (value > 1 && value != std::floor(value))
    throw badInput("{} is {}; give a whole number of steps, or a fraction of the total below 1",
                   flag, value);
  return static_cast<uint64_t>(value < 1 ? std::ceil(value * totalSteps) : value);
}

Schedule::Schedule(const TrainOptions &options, uint64_t examples, uint64_t batchSize)
    : examples(examples), batchSize(batchSize),
      globalBatchSize(batchSize * options.gradientAccumulationSteps),
      stepsPerEpoch(groupsOf(globalBatchSize, examples)),
      totalSteps(options.maxSteps >= 0
                     ? options.maxSteps
                     : static_cast<uint64_t>(std::ceil(options.numTrainEpochs * stepsPerEpoch))),
      peakRate(options.learningRate), decay(options.lrSchedulerType) {
  if (totalSteps == 0)
    throw badInput("{} is 0, which leaves nothing to train; raise it, or drop --do_train",
                   options.maxSteps == 0 ? "--max_steps" : "--num_train_epochs");
  warmupSteps = options.warmupSteps > 0
                    ? countSteps(options.warmupSteps, totalSteps, "--warmup_steps")
                    : static_cast<uint64_t>(std::ceil(options.warmupRatio * totalSteps));
  if (decay == LrSchedulerType::Constant && warmupSteps > 0)
    warn("--lr_scheduler_type constant has no warm-up; constant_with_warmup has one");

  auto interval = [&](Strategy strategy, double steps, std::string_view flag) -> Interval {
    if (strategy == Strategy::No)
      return {};
    return {strategy == Strategy::Epoch ? stepsPerEpoch : countSteps(steps, totalSteps, flag),
            totalSteps};
  };
  logging = interval(options.loggingStrategy, options.loggingSteps, "--logging_steps");
  if (options.loggingStrategy == Strategy::Steps)
    logging.extraStep = 0;
  evaluation = interval(options.evalStrategy, options.evalSteps.value_or(options.loggingSteps),
                        "--eval_steps");
  saving = interval(options.saveStrategy, options.saveSteps, "--save_steps");
  if (options.loadBestModelAtEnd && evaluation.period > 0 && saving.period % evaluation.period != 0)
    throw badInput("--load_best_model_at_end needs a score for every checkpoint, but they are "
                   "saved every {} steps and scored every {}; make --save_steps a multiple of "
                   "--eval_steps",
                   saving.period, evaluation.period);
}

double Schedule::learningRate(uint64_t updates) const {
  if (decay != LrSchedulerType::Constant && updates < warmupSteps)
    return peakRate * updates / warmupSteps;
  double progress =
      (static_cast<double>(updates) - warmupSteps) / std::max<int64_t>(1, totalSteps - warmupSteps);
  if (decay == LrSchedulerType::Linear)
    return peakRate * (1 - progress);
  if (decay == LrSchedulerType::Cosine)
    return peakRate * (1 + std::cos(std::numbers::pi * progress)) / 2;
  return peakRate;
}

double Schedule::epochsAfter(uint64_t steps) const {
  uint64_t whole = steps / stepsPerEpoch;
  uint64_t batches = steps % stepsPerEpoch * (globalBatchSize / batchSize);
  return whole + static_cast<double>(batches) / groupsOf(batchSize, examples);
}

uint64_t Schedule::savesAfter(uint64_t steps) const {
  if (steps >= totalSteps || !saving.isDueAfter(totalSteps))
    return 0;
  return 1 + (saving.period > 0 ? (totalSteps - 1) / saving.period - steps / saving.period : 0);
}

} // namespace kiln
