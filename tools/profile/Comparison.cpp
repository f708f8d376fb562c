// Matches modules by their paths, which no decision changes.
#include "tools/profile/Comparison.h"

#include <cmath>

namespace kiln {

Comparison::Comparison(const Findings &baseline, const Findings &findings)
    : speedup(baseline.measurement.stepSeconds / findings.measurement.stepSeconds) {
  std::map<std::string, ModuleChange> byName;
  for (const Booking &booking : baseline.bookings)
    byName[foldLayers(booking.module)].before += booking.usage;
  for (const Booking &booking : findings.bookings)
    byName[foldLayers(booking.module)].after += booking.usage;
  for (auto &[name, change] : byName) {
    auto differs = [&](double Usage::*field) {
      return std::abs(change.before.*field - change.after.*field) > 1e-3 * change.before.*field;
    };
    change.module = name;
    change.isOtherWork =
        differs(&Usage::launches) || differs(&Usage::flops) || differs(&Usage::bytes);
    if (change.isOtherWork)
      changedShare += change.before.seconds() / baseline.total.seconds();
    modules.push_back(std::move(change));
  }
  std::ranges::sort(modules, std::greater(), [](const ModuleChange &change) {
    return std::abs(change.after.seconds() - change.before.seconds());
  });
}

} // namespace kiln
