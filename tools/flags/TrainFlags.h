// The Trainer's flags, with its defaults. A field is its flag's name in camel case.
#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <vector>

namespace kiln {

class CommandLine;

/// As in the Trainer, a number of steps below 1 is a share of all the steps.
struct TrainOptions {
  std::filesystem::path trainFile;
  int64_t validationSplitPercentage = 5;
  std::optional<int64_t> maxTrainSamples;
  double mlmProbability = 0.15;
  /// Without a value, the artifact's.
  std::optional<int64_t> perDeviceTrainBatchSize;
  std::optional<int64_t> perDeviceEvalBatchSize;
  int64_t gradientAccumulationSteps = 1;

  double learningRate = 5e-5;
  double adamBeta1 = 0.9;
  double adamBeta2 = 0.999;
  double adamEpsilon = 1e-8;
  double weightDecay = 0;
  double maxGradNorm = 1;
  std::string lrSchedulerType = "linear";
  double warmupSteps = 0;
  double warmupRatio = 0;
  double numTrainEpochs = 3;
  /// Overrides numTrainEpochs if it is positive.
  int64_t maxSteps = -1;

  double loggingSteps = 500;
  std::vector<std::string> reportTo;
  std::string evalStrategy = "no";
  /// Without a value, loggingSteps.
  std::optional<double> evalSteps;
  std::string saveStrategy = "steps";
  double saveSteps = 500;
  std::optional<int64_t> saveTotalLimit;
  bool loadBestModelAtEnd = false;
  std::string metricForBestModel;
  std::filesystem::path resumeFromCheckpoint;
  bool overwriteOutputDir = false;
};

TrainOptions trainOptionsFrom(const CommandLine &line);

} // namespace kiln
