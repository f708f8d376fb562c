// Dynamic loss scaling, which keeps small gradients within the range of fp16.
#pragma once

#include <cstdint>

namespace kiln {

/// Dynamic loss scaling, which keeps small gradients within the range of fp16. It follows PyTorch's
/// GradScaler. The factor is a power of two, so scaling adds no rounding error.
struct LossScale {
  static constexpr double initialFactor = 0x1p16;
  /// An overflow at a factor below this is not caused by the scaling.
  static constexpr double minFactor = 0x1p-8;
  static constexpr double maxFactor = 0x1p64;
  static constexpr uint64_t growthInterval = 2000;

  double factor = initialFactor;
  /// The number of steps since the factor last changed.
  uint64_t finiteSteps = 0;

  void recordFiniteStep() {
    if (++finiteSteps >= growthInterval && factor < maxFactor)
      *this = {factor * 2};
  }

  /// Halves the factor after an overflow, or returns false if it is already at its minimum.
  bool backOff() {
    if (factor <= minFactor)
      return false;
    *this = {factor / 2};
    return true;
  }
};

} // namespace kiln
