// One input's share of the model's work.
#pragma once

#include "runtime/engine/Sequence.h"

#include <functional>
#include <optional>
#include <span>

namespace kiln {

/// The model's output for each sequence of a job, row by row.
using Outputs = std::span<const std::vector<float>>;

struct Job {
  /// May be empty, for a job that only keeps its place in the output order.
  std::vector<Sequence> sequences;
  /// Called in job order, on one thread at a time.
  std::function<void(Outputs)> finish;
};

/// Returns the next job. With `wait`, an empty result means the end of the input. Without it, an
/// empty result means that no job is ready yet. It is never called concurrently with a job's
/// `finish`, and never with `wait` while a job is unfinished.
using JobSource = std::function<std::optional<Job>(bool wait)>;

} // namespace kiln
