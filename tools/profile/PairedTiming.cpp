// The estimate is Hodges and Lehmann's and the interval Wilcoxon's, which a few disturbed steps do
// not move.
#include "tools/profile/PairedTiming.h"

#include "runtime/base/Interrupts.h"
#include "tools/profile/Measurement.h"
#include "tools/profile/Stopwatch.h"
#include "tools/profile/Subject.h"

#include <cmath>

namespace kiln {

Gain Gain::between(std::span<const double> before, std::span<const double> after) {
  std::vector<double> means;
  for (size_t i = 0; i < before.size(); ++i)
    for (size_t j = 0; j <= i; ++j)
      means.push_back(std::sqrt(before[i] / after[i] * before[j] / after[j]) - 1);
  std::ranges::sort(means);
  auto n = static_cast<double>(before.size());
  double rank = n * (n + 1) / 4 - 1.96 * std::sqrt(n * (n + 1) * (2 * n + 1) / 24);
  auto dropped = static_cast<size_t>(std::max(rank - 0.5, 0.0));
  return {medianOf(means), means[dropped], means[means.size() - 1 - dropped]};
}

PairedTiming::PairedTiming(Subject &holder, Subject &challenger, double seconds) {
  constexpr size_t mostPairs = 200;
  auto takeTurn = [](Subject &subject, std::vector<TimedStep> &steps) {
    InterruptDelay::throwIfInterrupted();
    subject.rewarm();
    steps.push_back(subject.timeStep());
  };
  Stopwatch watch;
  for (size_t pairs = 1; pairs <= mostPairs; ++pairs) {
    for (size_t turn = 0; turn < 2; ++turn)
      (pairs + turn) % 2 ? takeTurn(holder, holderSteps) : takeTurn(challenger, challengerSteps);
    gain = gainIn([](const TimedStep &step, bool) { return step.seconds; });
    bool isClear =
        gain.high < Gain::leastReal || gain.low > std::max(Gain::leastReal, gain.estimate * 2 / 3);
    if (pairs >= leastDuelPairs && (isClear || watch.seconds() > seconds))
      break;
  }
}

Gain PairedTiming::gainIn(const std::function<double(const TimedStep &, bool)> &measure) const {
  std::vector<double> before, after;
  for (size_t i = 0; i < holderSteps.size(); ++i) {
    before.push_back(measure(holderSteps[i], false));
    after.push_back(measure(challengerSteps[i], true));
  }
  return Gain::between(before, after);
}

} // namespace kiln
