// Uses the Hodges-Lehmann estimator and the Wilcoxon signed-rank confidence interval, which are
// both robust to a few outlier steps.
#include "tools/profile/PairedTiming.h"

#include "runtime/base/Interrupts.h"
#include "tools/profile/StepRunner.h"
#include "tools/profile/Stopwatch.h"

#include <cmath>

namespace kiln {

ThroughputGain ThroughputGain::between(std::span<const double> before,
                                       std::span<const double> after) {
  std::vector<double> walshAverages;
  for (size_t i = 0; i < before.size(); ++i)
    for (size_t j = 0; j <= i; ++j)
      walshAverages.push_back(std::sqrt(before[i] / after[i] * before[j] / after[j]) - 1);
  std::ranges::sort(walshAverages);
  auto n = static_cast<double>(before.size());
  double rank = n * (n + 1) / 4 - 1.96 * std::sqrt(n * (n + 1) * (2 * n + 1) / 24);
  auto dropped = static_cast<size_t>(std::max(rank - 0.5, 0.0));
  return {medianOf(walshAverages), walshAverages[dropped],
          walshAverages[walshAverages.size() - 1 - dropped]};
}

PairedTiming::PairedTiming(StepRunner &baseline, StepRunner &candidate, double seconds) {
  constexpr size_t maxPairs = 200;
  auto runOnce = [](StepRunner &runner, std::vector<TimedStep> &steps) {
    InterruptDelay::throwIfInterrupted();
    runner.rewarm();
    steps.push_back(runner.timeStep());
  };
  Stopwatch watch;
  for (size_t pairs = 1; pairs <= maxPairs; ++pairs) {
    for (size_t turn = 0; turn < 2; ++turn)
      (pairs + turn) % 2 ? runOnce(baseline, baselineSteps) : runOnce(candidate, candidateSteps);
    gain = gainIn([](const TimedStep &step, bool) { return step.seconds; });
    bool isConclusive = gain.high < ThroughputGain::noiseFloor ||
                        gain.low > std::max(ThroughputGain::noiseFloor, gain.estimate * 2 / 3);
    if (pairs >= minTimingPairs && (isConclusive || watch.seconds() > seconds))
      break;
  }
}

ThroughputGain
PairedTiming::gainIn(const std::function<double(const TimedStep &, bool)> &measure) const {
  std::vector<double> before, after;
  for (size_t i = 0; i < baselineSteps.size(); ++i) {
    before.push_back(measure(baselineSteps[i], false));
    after.push_back(measure(candidateSteps[i], true));
  }
  return ThroughputGain::between(before, after);
}

} // namespace kiln
