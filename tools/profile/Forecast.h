// What a model of a device expects of one step.
#pragma once

#include <cstddef>
#include <cstdint>

namespace kiln {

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
