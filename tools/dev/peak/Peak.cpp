// Prints the processor's peak on every core that this process may use, as JSON: the billions of
// operations a second for each precision that the processor computes.
#include "tools/profile/Peak.h"

#include "runtime/device/ThreadPool.h"

#include <cstdio>

int main() {
  // About a second for each precision.
  constexpr int trials = 200;
  kiln::ThreadPool pool;
  const char *separator = "{";
  for (const auto &[precision, rate] : kiln::measurePeak(pool, trials)) {
    std::printf("%s\"%s\": %.1f", separator, precision.c_str(), rate / 1e9);
    separator = ", ";
  }
  std::printf("}\n");
}
