// A/B comparison of two artifacts. Their steps are timed in pairs, which cancels drift in the
// machine's speed.
#pragma once

#include "tools/profile/Measurement.h"

#include <span>

namespace kiln {

class StepRunner;

/// A relative increase in throughput: 0.1 means 10 % more samples per second.
struct ThroughputGain {
  double estimate = 0;
  /// The 95 % confidence interval.
  double low = 0, high = 0;

  /// Estimates the gain from paired times. There must be at least one pair.
  static ThroughputGain between(std::span<const double> before, std::span<const double> after);

  /// Two loads of the same artifact can differ by about this much, depending on the physical pages
  /// that they get.
  static constexpr double noiseFloor = 0.01;

  bool isSignificant() const { return low > 0 && estimate >= noiseFloor; }
};

/// Minimum number of paired runs for a significant sign test.
constexpr size_t minTimingPairs = 6;

struct PairedTiming {
  /// Alternates between the two runners until the result is conclusive, or for about `seconds`.
  PairedTiming(StepRunner &baseline, StepRunner &candidate, double seconds);

  /// The gain in the time that `measure` extracts from each step. Its second argument is true for
  /// the candidate's steps and false for the baseline's.
  ThroughputGain gainIn(const std::function<double(const TimedStep &, bool)> &measure) const;

  std::vector<TimedStep> baselineSteps, candidateSteps;
  ThroughputGain gain;
};

} // namespace kiln
