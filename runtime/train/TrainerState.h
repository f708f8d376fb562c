// A training run's progress: everything that a checkpoint holds besides its tensors.
#pragma once

#include "runtime/base/Json.h"
#include "runtime/train/Schedule.h"
#include "runtime/train/Step.h"

#include <filesystem>

namespace kiln {

class TrainingSet;

struct MeanLoss {
  double sum = 0;
  uint64_t steps = 0;

  void add(double loss) {
    sum += loss;
    ++steps;
  }
  double value() const { return sum / steps; }
};

struct BestCheckpoint {
  /// Zero while there is none.
  uint64_t step = 0;
  double metric = 0;
  std::string directory;
};

struct TrainerState : StepCounts {
  uint64_t lastEvaluatedStep = 0;
  /// The number of per-rank batches in a step, fixed when the run began.
  uint64_t batchRanks = 1;
  MeanLoss loss, lossSinceLog;
  BestCheckpoint best;
  /// For early stopping: the best score of any evaluation, and how many have not beaten it since.
  bool hasScore = false;
  double bestScore = 0;
  uint64_t evaluationsWithoutGain = 0;
  Json logHistory = Json::array();

  /// The result of describeRecipe. A run can resume a checkpoint only if their recipes are equal.
  Json recipe;
  /// Identifies the code and the micro-batch limits, which determine the floating-point rounding.
  std::string arithmetic;
  /// A hash of the weights before the first step, or empty if the checkpoint has none.
  std::string startingWeights;
  /// False for a run that release 0.1.0 began. It goes on with that release's examples, which hold
  /// out a table's first rows, and give a pair token types whatever `model_input_names` says.
  bool hasCurrentExamples = true;

  /// Writes trainer_state.json, as the Trainer has it.
  void saveForTransformers(const std::filesystem::path &directory, const Schedule &schedule) const;
  /// Writes that and kiln_state.json.
  void save(const std::filesystem::path &directory, const Schedule &schedule) const;
  static TrainerState load(const std::filesystem::path &directory);
};

/// The recipe's key for the global batch size.
constexpr const char *globalBatchKey = "batch size times accumulation";

/// The recipe: the flags and the data that determine a run's weights. Each key is also the name
/// shown in errors.
Json describeRecipe(const TrainOptions &options, const Schedule &schedule,
                    const TrainingSet &examples, uint64_t seed, const pef::ModelT &model,
                    const Objective &objective);

/// Throws with the differences, if there are any.
void requireSameRecipe(const Json &saved, const Json &given,
                       const std::filesystem::path &directory);

} // namespace kiln
