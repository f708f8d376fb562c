// A launch takes as many rounds as its busiest core has tasks.
#include "tools/profile/Scaling.h"

#include "runtime/device/Stream.h"

#include <mutex>
#include <numeric>

namespace kiln {

TaskCounts countTasks(Device &device, const std::function<void()> &step) {
  std::mutex mutex;
  TaskCounts counts;
  std::map<const pef::LaunchT *, int64_t> mostRows;
  ScopedCallHook hook(device, [&](const Stream &stream, size_t entry, Parallelism) -> LaunchTimer {
    return [&, entry](size_t index, std::chrono::nanoseconds) {
      PerCoreCount<int64_t> tasks{};
      for (size_t i = 0; i < tasks.size(); ++i)
        if (std::optional<int64_t> count = stream.countTasks(entry, index, modelledCores[i]))
          tasks[i] = std::max<int64_t>(*count, 1);
        else
          return;
      const pef::LaunchT *launch = device.program().entry_points[entry]->launches[index].get();
      int64_t rows = std::reduce(stream.rows().begin(), stream.rows().end());
      std::scoped_lock lock(mutex);
      if (rows >= mostRows[launch]) {
        mostRows[launch] = rows;
        counts[launch] = tasks;
      }
    };
  });
  step();
  return counts;
}

CoreTime &CoreTime::operator+=(const CoreTime &other) {
  seconds += other.seconds;
  std::ranges::transform(withIdle, other.withIdle, withIdle.begin(), std::plus());
  return *this;
}

static CoreTime coreTimeOf(double seconds, const PerCoreCount<int64_t> &tasks) {
  CoreTime time{seconds};
  for (size_t i = 0; i < tasks.size(); ++i) {
    int64_t cores = modelledCores[i], rounds = (tasks[i] + cores - 1) / cores;
    time.withIdle[i] =
        seconds * static_cast<double>(rounds * cores) / static_cast<double>(tasks[i]);
  }
  return time;
}

Scaling::Scaling(std::span<const Attribution> attributions, const TaskCounts &counts) {
  for (const Attribution &attribution : attributions) {
    auto found = counts.find(attribution.launch);
    if (found == counts.end())
      continue;
    // A launch that several modules own has an attribution for each.
    if (launches.empty() || launches.back().first->launch != attribution.launch)
      launches.push_back({&attribution, found->second});
    CoreTime time = coreTimeOf(attribution.usage.seconds(), found->second);
    launches.back().time += time;
    total += time;
  }
}

} // namespace kiln
