// The measured profile of one artifact, and its module-by-module comparison with a baseline.
#pragma once

#include "tools/profile/Breakdown.h"
#include "tools/profile/HostModel.h"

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
  /// The fitted CPU cost model. Absent on a GPU.
  std::optional<HostModel> model;
  /// On a GPU, the memory figures come from the memory plan and are not measured.
  MemoryBreakdown memory;
  uint64_t peakBytes;
};

} // namespace kiln
