// Decides whether one artifact is faster than another, on a machine whose speed drifts.
#pragma once

#include "tools/profile/Timeline.h"

#include <span>

namespace kiln {

class StepRunner;

/// How much more work a second gives: 0.1 is a tenth.
struct ThroughputGain {
  double estimate = 0;
  /// An interval that holds the truth nineteen times in twenty.
  double low = 0, high = 0;

  /// From times that were taken in pairs, of which there must be one.
  static ThroughputGain between(std::span<const double> before, std::span<const double> after);

  /// Two loads of one artifact differ by up to about this, with the pages that they happen to get.
  static constexpr double noiseFloor = 0.01;

  bool isSignificant() const { return low > 0 && estimate >= noiseFloor; }
};

/// The fewest pairs whose agreeing is not chance.
constexpr size_t minTimingPairs = 6;

struct PairedTiming {
  /// The subjects take turns until the outcome is clear, or for about `seconds`.
  PairedTiming(StepRunner &baseline, StepRunner &candidate, double seconds);

  /// Of whatever time `measure` takes from a step of the holder, or with true of the challenger.
  ThroughputGain gainIn(const std::function<double(const TimedStep &, bool)> &measure) const;

  std::vector<TimedStep> baselineSteps, candidateSteps;
  ThroughputGain gain;
};

} // namespace kiln
