// Prints the CPU's peak compute rate as JSON, in GFLOP/s for each precision that it supports. The
// arguments, if there are any, name the precisions to measure. It uses every core that this process
// may use.
#include "tools/profile/Peak.h"

#include "runtime/base/Error.h"
#include "runtime/base/Json.h"
#include "runtime/device/ThreadPool.h"

#include <cmath>

using namespace kiln;

int main(int count, char **arguments) {
  return runReportingErrors([&] {
    std::vector<std::string_view> precisions(arguments + 1, arguments + count);
    if (precisions.empty())
      precisions.assign(peakPrecisions.begin(), peakPrecisions.end());
    // This takes about a second per precision.
    constexpr int trials = 200;
    ThreadPool pool;
    Json rates = Json::object();
    for (std::string_view precision : precisions) {
      if (std::ranges::find(peakPrecisions, precision) == peakPrecisions.end())
        throw badInput("no peak is defined for the precision '{}'", precision);
      if (std::optional<double> rate = measurePeak(pool, trials, precision))
        rates[precision] = std::round(*rate / 1e8) / 10;
    }
    fmt::print("{}\n", rates.dump());
    return ExitStatus::Success;
  });
}
