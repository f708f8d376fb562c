// Prints the CPU's peak compute rate as JSON, in GFLOP/s for each precision that it supports. It
// uses every core that this process may use.
#include "tools/profile/Peak.h"

#include "runtime/device/ThreadPool.h"

#include <cstdio>

int main() {
  // This takes about a second per precision.
  constexpr int trials = 200;
  kiln::ThreadPool pool;
  const char *separator = "{";
  for (const auto &[precision, rate] : kiln::measurePeak(pool, trials)) {
    std::printf("%s\"%s\": %.1f", separator, precision.c_str(), rate / 1e9);
    separator = ", ";
  }
  std::printf("}\n");
}
