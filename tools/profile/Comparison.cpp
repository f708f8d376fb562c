// Matches modules by their paths, which no decision changes.
#include "tools/profile/Comparison.h"

#include <cmath>

namespace kiln {

BaselineComparison::BaselineComparison(const ProfileResult &baseline, const ProfileResult &result)
    : speedup(baseline.measurement.stepSeconds / result.measurement.stepSeconds) {
  std::map<std::string, ModuleChange> byName;
  for (const Attribution &attribution : baseline.attributions)
    byName[wildcardLayers(attribution.module)].before += attribution.usage;
  for (const Attribution &attribution : result.attributions)
    byName[wildcardLayers(attribution.module)].after += attribution.usage;
  for (auto &[name, change] : byName) {
    auto differs = [&](double Usage::*field) {
      return std::abs(change.before.*field - change.after.*field) > 1e-3 * change.before.*field;
    };
    change.module = name;
    change.workDiffers =
        differs(&Usage::launches) || differs(&Usage::flops) || differs(&Usage::bytes);
    if (change.workDiffers)
      changedFraction += change.before.seconds() / baseline.total.seconds();
    modules.push_back(std::move(change));
  }
  std::ranges::sort(modules, std::greater(), [](const ModuleChange &change) {
    return std::abs(change.after.seconds() - change.before.seconds());
  });
}

} // namespace kiln
