// Measures a language model's loss and accuracy through its Evaluate entry point.
#pragma once

#include "runtime/engine/Examples.h"
#include "runtime/tasks/Task.h"

namespace kiln {

class DeviceMesh;

class LossEvaluation {
public:
  /// Every run uses the same masks, sampled from `seed`. `source` names the examples in the error
  /// for a set without labels.
  LossEvaluation(const pef::ProgramT &program, std::unique_ptr<TrainingSet> examples, uint64_t seed,
                 std::string_view source);

  size_t size() const { return examples->size(); }

  /// `loss` and `accuracy`, both as means over all the labels.
  std::vector<Metric> run(DeviceMesh &mesh) const;

private:
  /// The examples from `first` on that fit one call.
  std::vector<Example> takeMicroBatch(size_t first) const;

  LabelledFeed feed;
  std::unique_ptr<TrainingSet> examples;
  uint64_t seed, labels = 0;
};

} // namespace kiln
