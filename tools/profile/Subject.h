// An artifact that is loaded and warm, and takes the same step again and again.
#pragma once

#include "runtime/tasks/TaskModel.h"
#include "tools/profile/Timeline.h"
#include "tools/profile/Workload.h"

namespace kiln {

/// In training a step is a batch's gradients and the update, at a learning rate of zero. In
/// inference it is a batch that arrives at once, from its tokens to its outputs.
class StepRunner {
public:
  /// The batch size is each replica's. Without a workload, the options choose one.
  StepRunner(const RunOptions &options, std::optional<size_t> batchSize,
             const Workload *workload = nullptr);

  const Artifact &artifact() const { return file; }
  const pef::ProgramT &program() const { return file.program(); }
  DeviceMesh &mesh() { return model.mesh(); }
  const Workload &workload() const { return samples; }
  size_t batchSize() const { return size; }

  /// The most that loading and the first step added to the process's resident memory.
  uint64_t addedBytes() const { return added; }

  /// Returns its seconds.
  double runStep();
  TimedStep timeStep();

  /// Makes up for another subject's having run: a short step is taken once, to refill the caches.
  void rewarm();

private:
  void takeStep();
  void train();
  void infer();
  void decode();

  uint64_t residentBefore;
  RunOptions options;
  Artifact file;
  size_t size;
  TaskModel model;
  Workload samples;
  std::vector<Example> batch;
  uint64_t updates = 0, added = 0;
  double lastSeconds = 0;
};

} // namespace kiln
