// Totals the time spent in each kernel, for KILN_LAUNCH_TIMES.
#pragma once

#include "runtime/pef/Program.h"

#include <atomic>
#include <chrono>
#include <string>
#include <vector>

namespace kiln {

class KernelTimes {
public:
  explicit KernelTimes(const pef::ProgramT &program);

  /// Thread-safe.
  void add(size_t kernel, std::chrono::nanoseconds elapsed);

  /// Formats one line for each kernel that ran, slowest first.
  std::string table() const;

private:
  struct Total {
    std::string name;
    std::atomic<int64_t> nanoseconds, launches;
  };

  std::vector<Total> totals;
};

} // namespace kiln
