// The input samples for profiling, which are either synthetic or taken from the user's data.
#pragma once

#include "runtime/engine/Examples.h"
#include "runtime/tasks/RunOptions.h"

namespace kiln {

class TaskModel;

constexpr size_t maxProfiledBatch = 4096;

/// The parameters that determine the cost of one sample.
struct SampleShape {
  size_t tokens;
  /// The number of rows that have a label or, in inference, whose output is requested.
  size_t labelled;
};

double meanLength(std::span<const SampleShape> samples);

/// Returns `given` if it is set, and otherwise the batch size given at compile time, whose default
/// is 8.
size_t profiledBatchSize(const pef::ProgramT &program, std::optional<size_t> given);

class Workload {
public:
  /// Generates `count` samples of random tokens, pixels or audio, at the maximum length that the
  /// options allow.
  static Workload synthetic(const pef::ProgramT &program, const RunOptions &options, size_t count);

  /// Takes samples from --input_tensors, from --input for inference, or from the training set. If
  /// none is given, the samples are synthetic.
  static Workload of(TaskModel &model, const RunOptions &options, size_t count);

  static bool isGiven(const RunOptions &options);

  /// The input file's name, or "synthetic".
  const std::string &source() const { return origin; }

  /// Returns samples at evenly spaced quantiles of length, in shuffled order.
  std::vector<Example> batch(size_t size) const;

  /// The shapes of `batch(size)`. If `tokens` is set, every sample is scaled to that length.
  std::vector<SampleShape> shapes(size_t size, std::optional<size_t> tokens = std::nullopt) const;

private:
  Workload(std::vector<Example> examples, std::string origin);

  std::vector<const Example *> choose(size_t size) const;

  /// Sorted by length.
  std::vector<Example> pool;
  std::string origin;
};

} // namespace kiln
