// The training loop.
#pragma once

#include "runtime/train/Step.h"
#include "runtime/train/TrainLog.h"

#include <functional>

namespace kiln {

class TaskModel;
class ModelFiles;
class OutputDirectory;

/// What a run works with, all of which must outlive its Trainer.
struct TrainingSetup {
  TaskModel &model;
  const ModelFiles &files;
  OutputDirectory &directory;
  const TrainOptions &options;
  const Schedule &schedule;
  uint64_t seed;
  /// The global batch of the step that follows this many others.
  std::function<std::vector<Example>(uint64_t steps)> batchAfter;
  /// Scores the current weights on the validation set.
  std::function<Json()> evaluate;
};

class Trainer {
public:
  /// `state` is a fresh one, or that of the checkpoint whose tensors the device holds.
  Trainer(TrainingSetup setup, TrainerState state);

  /// Trains to the last step, writes the model and trainer_state.json, and returns the results. The
  /// caller holds an InterruptDelay; an interrupt saves a checkpoint and is thrown on to it.
  Json train();

  /// Whether the last call of `evaluate` saw the weights that the model now has.
  bool evaluatedFinalModel() const { return evaluationIsCurrent; }

private:
  void takeSteps();
  /// Returns the loss.
  double takeStep();
  void evaluateAndSaveIfDue();
  void noteScore(const Json &scores);
  void saveCheckpoint();
  Json finish(double seconds);

  TrainingSetup setup;
  TrainerState state;
  Stepper stepper;
  TrainLog log;
  /// Where this process began, and the examples that it has seen since.
  const uint64_t firstStep;
  uint64_t examplesSeen = 0;
  /// Whether a checkpoint holds the state as it is now.
  bool checkpointIsCurrent = true;
  bool evaluationIsCurrent = false;
};

} // namespace kiln
