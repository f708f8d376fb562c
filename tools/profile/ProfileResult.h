// The measured profile of one artifact, and its module-by-module comparison with a baseline.
#pragma once

#include "tools/profile/HostModel.h"
#include "tools/profile/Scaling.h"

namespace kiln {

class StepRunner;

/// The StepRunner must outlive this object.
struct ProfileResult {
  /// `residentPeak` is the peak resident set size that the process has, or would have with only
  /// this artifact loaded.
  ProfileResult(const StepRunner &runner, const Machine &machine, Measurement measurement,
                uint64_t residentPeak);

  double samplesPerSecond() const;
  /// The fraction of the step time spent in the launches that `filter` accepts.
  double fractionOf(const std::function<bool(const Attribution &)> &filter) const;

  const pef::ProgramT &program;
  std::string path;
  Machine machine;
  std::vector<SampleShape> samples;
  Measurement measurement;
  std::vector<Attribution> attributions;
  Usage total;
  Scaling scaling;
  /// The fitted CPU cost model. Absent on a GPU.
  std::optional<HostModel> model;
  /// On a GPU, the memory figures come from the memory plan and are not measured.
  MemoryBreakdown memory;
  uint64_t peakBytes;
};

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
