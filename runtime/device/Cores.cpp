// Reads the affinity mask and the cgroup files.
#include "runtime/device/Cores.h"

#include <sched.h>
#include <sys/sysinfo.h>

#include <algorithm>
#include <array>
#include <fstream>
#include <string>

namespace kiln {

static int affinityCores() {
  std::array<cpu_set_t, 8> mask{}; // 8192 CPUs, the most that Linux supports.
  if (::sched_getaffinity(0, sizeof mask, mask.data()) != 0)
    return 1;
  return CPU_COUNT_S(sizeof mask, mask.data());
}

static std::optional<int> quotaOf(const std::filesystem::path &group, bool isVersion2) {
  // An unlimited quota is "max" in version 2, which parses as 0, and -1 in version 1.
  int64_t quota = 0, period = 0;
  if (isVersion2) {
    std::ifstream(group / "cpu.max") >> quota >> period;
  } else {
    std::ifstream(group / "cpu.cfs_quota_us") >> quota;
    std::ifstream(group / "cpu.cfs_period_us") >> period;
  }
  if (quota <= 0 || period <= 0)
    return std::nullopt;
  return static_cast<int>(std::min<int64_t>((quota - 1) / period + 1, 1 << 20));
}

/// The lowest limit that `limitOf` finds in this process's cgroups and their ancestors.
template <typename T>
static std::optional<T>
tightestLimit(const std::filesystem::path &root, const std::string &controller,
              std::optional<T> (*limitOf)(const std::filesystem::path &group, bool isVersion2)) {
  std::optional<T> tightest;
  std::ifstream memberships(root / "proc/self/cgroup");
  std::string number, controllers, group;
  while (std::getline(memberships, number, ':') && std::getline(memberships, controllers, ':') &&
         std::getline(memberships, group)) {
    bool isVersion2 = controllers.empty();
    if (!isVersion2 && ("," + controllers + ",").find("," + controller + ",") == std::string::npos)
      continue;
    std::filesystem::path mount = root / "sys/fs/cgroup" / (isVersion2 ? "" : controller);
    // A container may see its own group at the mount point, so the walk ends there.
    for (auto path = std::filesystem::path(group).relative_path();; path = path.parent_path()) {
      if (std::optional<T> limit = limitOf(mount / path, isVersion2))
        tightest = std::min(*limit, tightest.value_or(*limit));
      if (path.empty())
        break;
    }
  }
  return tightest;
}

std::optional<int> cgroupCores(const std::filesystem::path &root) {
  return tightestLimit(root, "cpu", quotaOf);
}

static std::optional<uint64_t> memoryLimitOf(const std::filesystem::path &group, bool isVersion2) {
  // Unlimited memory is "max" in version 2, and about 2^63 in version 1.
  uint64_t bytes = 0;
  std::ifstream(group / (isVersion2 ? "memory.max" : "memory.limit_in_bytes")) >> bytes;
  return bytes > 0 && bytes < uint64_t{1} << 62 ? std::optional(bytes) : std::nullopt;
}

std::optional<uint64_t> cgroupMemory(const std::filesystem::path &root) {
  return tightestLimit(root, "memory", memoryLimitOf);
}

int availableCores() {
  int cores = affinityCores();
  return std::min(cores, cgroupCores().value_or(cores));
}

uint64_t availableMemory() {
  struct sysinfo system{};
  ::sysinfo(&system);
  return std::min(uint64_t{system.totalram} * system.mem_unit, cgroupMemory().value_or(UINT64_MAX));
}

uint64_t swapBytes() {
  struct sysinfo system{};
  ::sysinfo(&system);
  return uint64_t{system.totalswap} * system.mem_unit;
}

} // namespace kiln
