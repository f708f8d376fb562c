// How far a run has come: all that a checkpoint holds beside its tensors.
#pragma once

#include "runtime/base/Json.h"
#include "runtime/train/Schedule.h"
#include "runtime/train/StepCounts.h"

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
  /// The data ranks whose batches made a step, when the run began.
  uint64_t batchRanks = 1;
  MeanLoss loss, lossSinceLog;
  BestCheckpoint best;
  Json logHistory = Json::array();

  /// From describeRecipe. A run may resume only one whose recipe is the same.
  Json recipe;
  /// Identifies the code and the micro-batches, on which rounding depends.
  std::string arithmetic;
  /// A hash of the weights before the first step, or empty if the checkpoint has none.
  std::string startingWeights;
  /// Whether a validation set that is held out of a table is a draw, or else its first rows.
  bool drawsHeldOutRows = true;

  /// Writes trainer_state.json, as the Trainer has it.
  void saveForTransformers(const std::filesystem::path &directory, const Schedule &schedule) const;
  /// Writes that and kiln_state.json.
  void save(const std::filesystem::path &directory, const Schedule &schedule) const;
  static TrainerState load(const std::filesystem::path &directory);
};

/// The recipe's name for the examples of a step, over all ranks.
constexpr const char *globalBatchKey = "batch size times accumulation";

/// The flags and the data that decide a run's weights, each under the name that an error gives it.
Json describeRecipe(const TrainOptions &options, const Schedule &schedule,
                    const TrainingSet &examples, uint64_t seed);

/// Throws with the differences, if there are any.
void requireSameRecipe(const Json &saved, const Json &given,
                       const std::filesystem::path &directory);

} // namespace kiln
