// The Trainer's flags, with its defaults. A field is its flag's name in camel case.
#pragma once

#include "runtime/tasks/RunOptions.h"

#include <cstdint>
#include <optional>
#include <span>
#include <string>

namespace kiln {

enum class LrSchedulerType { Linear, Cosine, Constant, ConstantWithWarmup };

/// When to log, evaluate or save, like the Trainer's IntervalStrategy.
enum class Strategy { No, Steps, Epoch };

struct AdamOptions {
  double beta1 = 0.9;
  double beta2 = 0.999;
  double epsilon = 1e-8;
  double weightDecay = 0;
  /// Zero turns clipping off.
  double maxGradNorm = 1;
};

/// As in the Trainer, a number of steps below 1 is a fraction of the total steps.
struct TrainOptions {
  /// Defaults to the artifact's batch size.
  std::optional<uint64_t> perDeviceTrainBatchSize;
  uint64_t gradientAccumulationSteps = 1;
  double numTrainEpochs = 3;
  /// Overrides numTrainEpochs unless it is negative.
  int64_t maxSteps = -1;

  /// --train_sampling_strategy sequential.
  bool isSequential = false;
  /// --class_weights, split at commas.
  std::vector<std::string> classWeights;

  double learningRate = 5e-5;
  LrSchedulerType lrSchedulerType = LrSchedulerType::Linear;
  /// Overrides warmupRatio unless it is zero.
  double warmupSteps = 0;
  double warmupRatio = 0;
  AdamOptions adam;

  Strategy loggingStrategy = Strategy::Steps;
  double loggingSteps = 500;
  bool loggingFirstStep = false;
  bool reportToTensorboard = false;
  Strategy evalStrategy = Strategy::No;
  /// Defaults to loggingSteps.
  std::optional<double> evalSteps;
  Strategy saveStrategy = Strategy::Steps;
  double saveSteps = 500;
  /// Zero keeps every checkpoint.
  uint64_t saveTotalLimit = 0;

  bool loadBestModelAtEnd = false;
  std::string metricForBestModel;
  std::optional<bool> greaterIsBetter;
  /// Zero never stops early.
  uint64_t earlyStoppingPatience = 0;
  bool mergeAdapter = false;

  /// --resume_from_checkpoint True.
  bool resumeFromLatest = false;
  /// --resume_from_checkpoint with a directory.
  std::string resumeFromCheckpoint;
  bool overwriteOutputDir = false;
};

/// Checks how the flags of `--do_train` combine, and fills in the defaults that depend on others.
void resolveTrainOptions(RunOptions &run, TrainOptions &options);

/// Resolves `metricForBestModel` to one of `metrics`, the keys of an evaluation. Does nothing if
/// the run does not track a best checkpoint.
void resolveBestMetric(TrainOptions &options, std::span<const std::string> metrics);

} // namespace kiln
