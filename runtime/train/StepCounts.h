// What one optimizer step leaves for the next, beside the weights and the moments.
#pragma once

#include "runtime/train/LossScale.h"

namespace kiln {

struct StepCounts {
  /// Seeds the dropout and, in `kiln run`, gives the position in the data.
  uint64_t step = 0;
  /// The number of steps that were not skipped for overflow. It drives the learning rate and Adam's
  /// bias correction.
  uint64_t updates = 0;
  LossScale lossScale;
};

} // namespace kiln
