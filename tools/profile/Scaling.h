// Models how well each launch would divide among more cores than this machine has.
#pragma once

#include "tools/profile/Attribution.h"

#include <map>

namespace kiln {

constexpr std::array modelledCores{16, 64};

/// One value for each of `modelledCores`.
template <typename T>
using PerCoreCount = std::array<T, modelledCores.size()>;

/// The kernels' own answers, for the largest call of each entry point.
using TaskCounts = std::map<const pef::LaunchT *, PerCoreCount<int64_t>>;

/// Runs `step`, and counts the tasks of the calls that it makes on the device.
TaskCounts countTasks(Device &device, const std::function<void()> &step);

/// The time of some launches, and the core time that they would take including idle cores. The
/// model gives all tasks of a launch the same length, and knows no limit of memory or barriers.
struct CoreTime {
  double seconds = 0;
  PerCoreCount<double> withIdle{};

  CoreTime &operator+=(const CoreTime &other);
  double efficiency(size_t index) const { return seconds / withIdle[index]; }
};

struct LaunchScaling {
  const Attribution *first;
  PerCoreCount<int64_t> tasks;
  CoreTime time;
};

struct Scaling {
  Scaling(std::span<const Attribution> attributions, const TaskCounts &counts);

  /// In program order. Empty if no kernel could count its tasks.
  std::vector<LaunchScaling> launches;
  CoreTime total;
};

} // namespace kiln
