// The training loop and its log.
#pragma once

#include "runtime/train/EventFile.h"
#include "runtime/train/Step.h"
#include "runtime/train/TrainerState.h"

#include <functional>

namespace kiln {

class TaskModel;
class ModelFiles;
class OutputDirectory;

/// Reports a run's progress to the user, the log history and TensorBoard. It uses the Trainer's
/// keys and tags, so that existing scripts and dashboards keep working.
class TrainLog {
public:
  /// `state` and `schedule` must outlive the log. Event files go beneath `outputDir`.
  TrainLog(TrainerState &state, const Schedule &schedule, const std::filesystem::path &outputDir,
           bool toTensorboard);

  /// Records an object of numbers, with the current step and epoch.
  void record(Json values);

private:
  TrainerState &state;
  const Schedule &schedule;
  std::optional<EventFile> events;
};

/// What a run works with, all of which must outlive its Trainer.
struct TrainingSetup {
  TaskModel &model;
  const ModelFiles &files;
  OutputDirectory &directory;
  const TrainOptions &options;
  const Schedule &schedule;
  uint64_t seed;
  Objective objective;
  /// Returns the global batch for the next step after this many steps.
  std::function<std::vector<Example>(uint64_t steps)> batchAfter;
  /// Scores the current weights on the validation set.
  std::function<Json()> evaluate;
};

class Trainer {
public:
  /// `state` is either new, or the state of the checkpoint whose tensors the device holds.
  Trainer(TrainingSetup setup, TrainerState state);

  /// Trains to the last step, writes the model and trainer_state.json, and returns the results. The
  /// caller must hold an InterruptDelay. On an interrupt, this saves a checkpoint and rethrows.
  Json train();

  /// Whether the last call of `evaluate` saw the weights that the model now has.
  bool evaluatedFinalModel() const { return evaluationIsCurrent; }

private:
  void takeSteps();
  /// Returns the loss.
  double takeStep();
  void evaluateAndSaveIfDue();
  bool isBetter(double score, double best) const;
  void recordScore(double score, bool isSaved);
  bool hasStoppedEarly() const;
  void saveCheckpoint();
  Json finish(double seconds);

  TrainingSetup setup;
  TrainerState state;
  Stepper stepper;
  TrainLog log;
  /// The step at which this process started, and the number of examples seen since.
  const uint64_t firstStep;
  uint64_t examplesSeen = 0;
  /// Whether a checkpoint holds the state as it is now.
  bool checkpointIsCurrent = true;
  bool evaluationIsCurrent = false;
};

} // namespace kiln
