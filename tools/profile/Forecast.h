// What a model of a device expects of one step.
#pragma once

#include <cstddef>
#include <cstdint>

namespace kiln {

struct StepEstimate {
  double stepSeconds = 0;
  /// The part of the step that waits for the other replicas' gradients.
  double communicationSeconds = 0;
  /// Of each device.
  uint64_t peakBytes = 0;
  bool fits = true;
  uint32_t machines = 1;
  /// The `token_budget` for which it holds.
  size_t tokenBudget = 0;
};

/// What each of `ranks` sends to sum `bytes` around a ring.
inline double ringAllReduceBytes(double bytes, uint32_t ranks) {
  return 2 * bytes * (ranks - 1) / ranks;
}

} // namespace kiln
