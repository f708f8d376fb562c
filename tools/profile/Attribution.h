// Attributes measured launch times to modules, and aggregates them for the reports.
#pragma once

#include "tools/profile/Machine.h"
#include "tools/profile/Measurement.h"

#include <array>
#include <span>

namespace kiln {

enum class Stage { Forward, Backward, Optimizer, Communication };

constexpr std::array stageNames{"forward", "backward", "optimizer", "communication"};

Stage stageOf(const pef::EntryPointT &entry, const pef::LaunchT &launch);

/// The time, FLOPs and memory traffic of a set of launches in one step.
struct Usage {
  /// Indexed by Stage. Concurrent calls split the wall time, so that the totals add up to the step
  /// time.
  std::array<double, stageNames.size()> stageSeconds{};
  double flops = 0, bytes = 0, launches = 0;
  /// The time that the FLOPs would take at the peak compute rate.
  double arithmeticSeconds = 0;
  /// The roofline time: for each launch, the longer of its times at peak compute and at peak
  /// bandwidth.
  double rooflineSeconds = 0;
  /// The measured time of the compute-bound launches.
  double arithmeticBoundSeconds = 0;

  Usage &operator+=(const Usage &other);

  double seconds() const;
  double secondsIn(Stage stage) const { return stageSeconds[static_cast<size_t>(stage)]; }
  /// This exceeds one if caches served some of what was counted as memory traffic.
  double fractionOfPeak() const { return rooflineSeconds / seconds(); }
  /// The dominant bottleneck: "arithmetic", "memory" or "communication".
  const char *bound() const;
};

/// The part of one launch that is attributed to one module.
struct Attribution {
  std::string module;
  const pef::LaunchT *launch;
  Stage stage;
  Usage usage;
};

/// Returns the attributions in program order, averaged over the steps.
std::vector<Attribution> attributeSteps(const pef::ProgramT &program,
                                        std::span<const TimedStep> steps,
                                        const RooflinePeaks &peaks);

/// The modules among which a launch's time is divided.
std::vector<std::string> ownersOf(const pef::LaunchT &launch);

Usage sumUsage(std::span<const Attribution> attributions,
               const std::function<bool(const Attribution &)> &filter = nullptr);

struct AttributionGroup {
  std::string key;
  const Attribution *first;
  Usage usage;
};

/// Returns the groups in order of first appearance.
std::vector<AttributionGroup>
groupAttributions(std::span<const Attribution> attributions,
                  const std::function<std::string(const Attribution &)> &keyOf);

/// Replaces each layer index in a module path with a wildcard, as in "bert.encoder.layer.*.output".
std::string wildcardLayers(std::string_view path);

} // namespace kiln
