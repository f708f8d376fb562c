// The samples that a profile feeds a model: synthetic ones, or some of the user's.
#pragma once

#include "runtime/engine/Examples.h"
#include "runtime/tasks/RunOptions.h"

namespace kiln {

class TaskModel;

constexpr size_t maxProfiledBatch = 4096;

/// All that the cost of a sample depends on.
struct SampleShape {
  size_t tokens;
  /// The rows that have a label or, in inference, that are asked for.
  size_t labelled;
};

double meanLength(std::span<const SampleShape> samples);

/// The option's, else the compile's, else 8.
size_t profiledBatchSize(const pef::ProgramT &program, std::optional<size_t> given);

class Workload {
public:
  /// `count` samples of random tokens or noise, as long as the options allow.
  static Workload synthetic(const pef::ProgramT &program, const RunOptions &options, size_t count);

  /// Samples of --input for inference, or of the training set. Without either they are synthetic.
  static Workload of(TaskModel &model, const RunOptions &options, size_t count);

  static bool isGiven(const RunOptions &options);

  /// "synthetic", or the file.
  const std::string &source() const { return origin; }

  /// Samples whose lengths are evenly spaced quantiles, in no order.
  std::vector<Example> batch(size_t size) const;

  /// Of `batch(size)`, or with `tokens` of such samples at that length.
  std::vector<SampleShape> shapes(size_t size, std::optional<size_t> tokens = std::nullopt) const;

private:
  Workload(std::vector<Example> examples, std::string origin);

  std::vector<const Example *> choose(size_t size) const;

  /// By length.
  std::vector<Example> pool;
  std::string origin;
};

} // namespace kiln
