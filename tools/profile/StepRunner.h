// Loads and warms up an artifact, and then runs the same step repeatedly for timing.
#pragma once

#include "runtime/tasks/TaskModel.h"
#include "tools/profile/Scaling.h"
#include "tools/profile/Workload.h"

namespace kiln {

/// A training step computes one batch's gradients and runs the optimizer with a learning rate of
/// zero. An inference step runs one batch that arrives all at once, from tokens to output tensors.
class StepRunner {
public:
  /// `batchSize` is per replica. If `workload` is null, one is built from `options`.
  StepRunner(const RunOptions &options, std::optional<size_t> batchSize,
             const Workload *workload = nullptr);

  const Artifact &artifact() const { return file; }
  const pef::ProgramT &program() const { return file.program(); }
  DeviceMesh &mesh() { return model.mesh(); }
  const Workload &workload() const { return samples; }
  size_t batchSize() const { return size; }

  /// How much loading and the first step increased the process's peak resident memory.
  uint64_t addedBytes() const { return added; }
  /// Those of the first step.
  const TaskCounts &taskCounts() const { return tasks; }

  /// Runs a step without timing its launches, and returns its duration in seconds.
  double runStep();
  TimedStep timeStep();

  /// Refills the CPU caches after another runner has run, by running one extra step if steps are
  /// short.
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
  TaskCounts tasks;
  uint64_t updates = 0, added = 0;
  double lastSeconds = 0;
};

} // namespace kiln
