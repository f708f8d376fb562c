// What one optimizer step leaves for the next, beside the weights and the moments.
#pragma once

#include "runtime/train/LossScale.h"

namespace kiln {

struct StepCounts {
  /// Keys the dropout and, in a run, gives the position in the data.
  uint64_t step = 0;
  /// The steps that no overflow made void. They drive the learning rate and Adam's corrections.
  uint64_t updates = 0;
  LossScale lossScale;
};

} // namespace kiln
