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
  /// There may be none, for a job that only keeps its place in the order.
  std::vector<Sequence> sequences;
  /// Called in the order of the jobs, on one thread at a time.
  std::function<void(Outputs)> finish;
};

/// Gives the next job. Nothing means the end if `wait`, and otherwise that none is ready now. It is
/// never called while a job finishes, and never waits while one is unfinished.
using JobSource = std::function<std::optional<Job>(bool wait)>;

} // namespace kiln
