// Records the time of every launch in a step, and summarizes repeated steps into one measurement.
#pragma once

#include "tools/profile/LaunchCost.h"

#include <functional>
#include <span>
#include <string>

namespace kiln {

class Device;
class StepRunner;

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

struct MeasureOptions {
  /// By default, steps run for a few seconds. There are at least three, unless they are very slow.
  std::optional<size_t> steps;
  /// Whether to alternate timed and untimed steps, to measure the profiling overhead.
  bool withUntimed = false;
};

struct Measurement {
  /// The middle half of the steps by time, in ascending order. All reported times come from these.
  std::vector<TimedStep> typicalSteps;
  /// The count, minimum and maximum over all timed steps.
  size_t count = 0;
  double fastest = 0, slowest = 0;
  /// The relative overhead of timing, as the median over adjacent pairs of timed and untimed steps.
  std::optional<double> overhead;
  /// On a GPU this comes from untimed steps, because timing synchronizes the host after every
  /// launch.
  double stepSeconds = 0;
  std::optional<double> joules;
  std::string energySource;

  const TimedStep &medianStep() const { return typicalSteps[typicalSteps.size() / 2]; }
  /// The mean time of `typicalSteps`.
  double timedSeconds() const;
};

double medianOf(std::vector<double> values);

/// Keeps the middle half of `steps` by time. There must be at least one step.
Measurement summarizeSteps(std::vector<TimedStep> steps);

/// Interleaves the steps of the runners, so that drift in the machine's speed affects them equally.
std::vector<Measurement> measureSteps(std::span<StepRunner *const> runners,
                                      const MeasureOptions &options);

} // namespace kiln
