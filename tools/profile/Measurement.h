// Times many steps of one subject, or of several in turn.
#pragma once

#include "tools/profile/Timeline.h"

#include <span>
#include <string>

namespace kiln {

class StepRunner;

struct MeasureOptions {
  /// Without a number, those that take a few seconds, and at least three unless they are long.
  std::optional<size_t> steps;
  /// Whether steps without timing alternate with the timed ones.
  bool withUntimed = false;
};

struct Measurement {
  /// The middle half by time, from which all times are taken. The shortest is first.
  std::vector<TimedStep> typicalSteps;
  /// All the timed steps: their number, and the least and the greatest time.
  size_t count = 0;
  double fastest = 0, slowest = 0;
  /// The share that timing adds to a step, by the median of neighbouring pairs.
  std::optional<double> overhead;
  /// On a GPU that of an untimed step, since timing makes the host wait for every launch.
  double stepSeconds = 0;
  std::optional<double> joules;
  std::string energySource;

  const TimedStep &medianStep() const { return typicalSteps[typicalSteps.size() / 2]; }
  /// The mean of the typical steps.
  double timedSeconds() const;
};

double medianOf(std::vector<double> values);

/// Keeps the typical steps of those given, of which there must be one.
Measurement summarizeSteps(std::vector<TimedStep> steps);

/// The subjects take turns, so that a machine whose speed drifts treats them alike.
std::vector<Measurement> measureSteps(std::span<StepRunner *const> runners,
                                      const MeasureOptions &options);

} // namespace kiln
