// Measures elapsed wall-clock time.
#pragma once

#include <chrono>

namespace kiln {

class Stopwatch {
public:
  /// The time since construction.
  double seconds() const { return std::chrono::duration<double>(Clock::now() - start).count(); }

private:
  using Clock = std::chrono::steady_clock;

  Clock::time_point start = Clock::now();
};

} // namespace kiln
