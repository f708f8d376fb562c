// Records when each launch of a step ran.
#pragma once

#include "tools/profile/LaunchCost.h"

#include <functional>

namespace kiln {

class Device;

struct TimedCall {
  CallShape shape;
  /// The stream that made it, numbered in order of appearance.
  size_t streamIndex;
  /// From the start of the step.
  double start;
  /// Of each launch.
  std::vector<float> seconds;
  /// While n calls run side by side, each is charged an nth of the time. This is the mean share.
  double wallFraction = 1;

  double end() const;
};

struct TimedStep {
  double seconds;
  std::vector<TimedCall> calls;
};

/// Runs `step`, and times the calls that it makes on the device.
TimedStep recordStep(Device &device, const std::function<void()> &step);

/// Sets each call's `wallFraction`.
void apportionWallTime(std::vector<TimedCall> &calls);

} // namespace kiln
