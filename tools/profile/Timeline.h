// Records when each launch of a step ran.
#pragma once

#include "tools/profile/LaunchCost.h"

#include <functional>

namespace kiln {

class Device;

struct TimedCall {
  CallShape shape;
  /// The stream that made the call. Streams are numbered in order of first use.
  size_t streamIndex;
  /// Seconds since the start of the step.
  double start;
  /// The duration of each launch.
  std::vector<float> seconds;
  /// While n calls run concurrently, each is charged 1/n of the wall time. This is that fraction,
  /// averaged over the call.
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
