// Finds how many CPU cores and how much memory this process may use.
#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>

namespace kiln {

/// The CPUs in the affinity mask, or the cgroup's quota if that is fewer.
int availableCores();

/// The machine's physical memory, or the cgroup's limit if that is lower, in bytes.
uint64_t availableMemory();

uint64_t swapBytes();

/// The tightest CPU quota of this process's cgroup (version 1 or 2) and its ancestors, rounded up
/// to whole cores. `root` is the directory that holds `proc` and `sys`.
std::optional<int> cgroupCores(const std::filesystem::path &root = "/");

/// The lowest memory limit of the same cgroups, in bytes.
std::optional<uint64_t> cgroupMemory(const std::filesystem::path &root = "/");

} // namespace kiln
