// The energy counters of the CPU's packages (RAPL) and of NVIDIA's GPUs (NVML).
#pragma once

#include <filesystem>
#include <functional>
#include <string>
#include <vector>

namespace kiln {

/// The counters cover whole CPU packages and GPUs, so they include other processes.
class EnergyMeter {
public:
  /// Uses every counter that this user may read. There may be none.
  explicit EnergyMeter(bool withGpus,
                       const std::filesystem::path &powercap = "/sys/class/powercap");

  /// "RAPL", "NVML", both, or empty.
  const std::string &source() const { return names; }

  /// Returns the joules used since the last call. A package counter wraps after a few minutes, and
  /// one wrap between calls is handled.
  double take();

private:
  struct Counter {
    std::function<double()> joules;
    double wrapsAt, last;
  };

  void addPackages(const std::filesystem::path &powercap);
  void addGpus();

  std::vector<Counter> counters;
  std::string names;
};

/// Returns a name such as "NVIDIA A100-SXM4-40GB", or an empty string if NVML is unavailable.
std::string firstGpuName();

} // namespace kiln
