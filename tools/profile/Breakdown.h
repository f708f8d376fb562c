// Books the time of measured steps to modules, and sums it in the ways that reports need.
#pragma once

#include "tools/profile/Machine.h"
#include "tools/profile/Timeline.h"

#include <array>
#include <span>

namespace kiln {

enum class Stage { Forward, Backward, Optimizer, Communication };

constexpr std::array stageNames{"forward", "backward", "optimizer", "communication"};

Stage stageOf(const pef::EntryPointT &entry, const pef::LaunchT &launch);

/// What some launches take in one step.
struct Usage {
  /// By Stage. Calls that run side by side share the time, so that all add up to the step.
  std::array<double, stageNames.size()> stageSeconds{};
  double flops = 0, bytes = 0, launches = 0;
  /// The least that the arithmetic could take.
  double arithmeticSeconds = 0;
  /// The least that each launch could take under the higher of its two roofs.
  double rooflineSeconds = 0;
  /// The time in launches whose higher roof is arithmetic.
  double arithmeticBoundSeconds = 0;

  Usage &operator+=(const Usage &other);

  double seconds() const;
  double secondsIn(Stage stage) const { return stageSeconds[static_cast<size_t>(stage)]; }
  /// Above one, the caches have served what was counted as memory traffic.
  double fractionOfPeak() const { return rooflineSeconds / seconds(); }
  /// What most of the time waits for: "arithmetic", "memory" or "communication".
  const char *bound() const;
};

/// One module's part of one launch of the plan.
struct Attribution {
  std::string module;
  const pef::LaunchT *launch;
  Stage stage;
  Usage usage;
};

/// In the order of the program, as means over the steps.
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

/// In the order of their first bookings.
std::vector<AttributionGroup>
groupAttributions(std::span<const Attribution> attributions,
                  const std::function<std::string(const Attribution &)> &keyOf);

/// A pattern for the module in every layer: "bert.encoder.layer.*.output".
std::string wildcardLayers(std::string_view path);

} // namespace kiln
