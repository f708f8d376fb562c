// Works out which entry point calls a step would make, without running them. The CPU and GPU cost
// models turn those calls into a StepEstimate.
#pragma once

#include "tools/profile/LaunchCost.h"
#include "tools/profile/Workload.h"

#include <cstddef>
#include <cstdint>

namespace kiln {

/// The number of tokens that the profiler decodes for each audio window.
size_t decodedTokens(const pef::ProgramT &program);

/// The entry point that takes a step's sequences.
size_t mainEntryOf(const pef::ProgramT &program);

/// The batch limits of one call to the main entry point.
BatchLimits limitsOf(const pef::ProgramT &program);

/// The shape of one call to the main entry point with all of `samples`, ignoring the batch limits.
CallShape shapeOfCall(const pef::ProgramT &program, std::span<const SampleShape> samples);

/// Returns the calls of one rank's step, in start order. It uses the same packing and scheduler as
/// `kiln run`, with `streams` streams and as if the program had been compiled with `tokenBudget`.
std::vector<CallShape> planStep(const pef::ProgramT &program, std::span<const SampleShape> samples,
                                size_t streams, size_t tokenBudget);

struct StepEstimate {
  double stepSeconds = 0;
  /// The part of the step spent waiting for the gradient all-reduce.
  double communicationSeconds = 0;
  /// The peak memory per device.
  uint64_t peakBytes = 0;
  bool fits = true;
  uint32_t machines = 1;
  /// The `token_budget` that the estimate assumes.
  size_t tokenBudget = 0;
};

/// The bytes that each rank sends in a ring all-reduce of `bytes`.
inline double ringAllReduceBytes(double bytes, uint32_t ranks) {
  return 2 * bytes * (ranks - 1) / ranks;
}

} // namespace kiln
