// The energy counters of the CPU's packages (RAPL) and of NVIDIA's GPUs (NVML).
#pragma once

#include <filesystem>
#include <functional>
#include <string>
#include <vector>

namespace kiln {

/// The counters cover whole packages and GPUs, and so all that else runs on them.
class EnergyMeter {
public:
  /// Takes the counters that this user may read, of which there may be none.
  explicit EnergyMeter(bool withGpus,
                       const std::filesystem::path &powercap = "/sys/class/powercap");

  /// "RAPL", "NVML", both, or empty.
  const std::string &source() const { return names; }

  /// The joules since the last call. A package's counter wraps after some minutes, and may do so
  /// once between two calls.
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

/// As in "NVIDIA A100-SXM4-40GB", or empty without NVML.
std::string firstGpuName();

} // namespace kiln
