// Sets two artifacts' times side by side, and says how far a change could have gone.
#pragma once

#include "tools/profile/Findings.h"

namespace kiln {

struct ModuleChange {
  /// The module path, with a wildcard for the layer index.
  std::string module;
  Usage before, after;
  /// Whether the launch count, FLOPs or bytes differ. If not, a change in time is due to noise, to
  /// different cache blocking, or to what neighboring launches leave in the caches.
  bool workDiffers;
};

struct BaselineComparison {
  BaselineComparison(const ProfileResult &baseline, const ProfileResult &result);

  /// Sorted by decreasing absolute change in time.
  std::vector<ModuleChange> modules;
  /// The baseline's step time divided by that of the profiled artifact.
  double speedup;
  /// The fraction of the baseline's step spent in modules whose work differs. By Amdahl's law, this
  /// limits the speed-up.
  double changedFraction = 0;
};

} // namespace kiln
