// Sets two artifacts' times side by side, and says how far a change could have gone.
#pragma once

#include "tools/profile/Findings.h"

namespace kiln {

struct ModuleChange {
  /// With its layers folded.
  std::string module;
  Usage before, after;
  /// Whether it launches, computes or moves something else. If not, a difference is noise, or the
  /// effect of other tiles or of what its neighbours leave in the caches.
  bool workDiffers;
};

struct BaselineComparison {
  BaselineComparison(const ProfileResult &baseline, const ProfileResult &result);

  /// The greatest difference first.
  std::vector<ModuleChange> modules;
  /// The baseline's step over the other's.
  double speedup;
  /// The share of the baseline's step in modules whose work differs, which limits the speed-up.
  double changedFraction = 0;
};

} // namespace kiln
