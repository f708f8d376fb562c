// Step-by-step training, for a caller that owns the loop, the data and the schedule.
#pragma once

#include "runtime/io/checkpoint/Tensor.h"
#include "runtime/train/Step.h"

#include <filesystem>

namespace kiln {

class Artifact;
class TaskModel;

class StepTrainer {
public:
  /// The artifact must be for training. It and the model must outlive this.
  StepTrainer(const Artifact &artifact, TaskModel &model, uint64_t seed);

  uint64_t stepsTaken() const { return counts.step; }

  /// A batch is padded tensors with labels, which `source` names in errors.
  StepResult step(const TensorSet &batch, const std::string &source, const AdamOptions &adam,
                  double learningRate);

  /// Returns `loss` and `grad.<name>`, with the dropout masks of a first step. It updates nothing.
  std::vector<FloatTensor> differentiate(const TensorSet &batch, const std::string &source);

  /// Writes a Hugging Face directory.
  void saveModel(const std::filesystem::path &directory);

  /// Atomically writes `directory`/checkpoint-N, with everything that `resume` needs.
  void saveCheckpoint(const std::filesystem::path &directory);
  void resume(const std::filesystem::path &checkpoint);

private:
  const Artifact &artifact;
  TaskModel &model;
  uint64_t seed;
  Stepper stepper;
  StepCounts counts;
};

} // namespace kiln
