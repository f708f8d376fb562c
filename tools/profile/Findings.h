// All that is known of one measured artifact.
#pragma once

#include "tools/profile/Breakdown.h"
#include "tools/profile/HostModel.h"

namespace kiln {

class StepRunner;

/// The subject must outlive it.
struct ProfileResult {
  /// `residentPeak` is the process's, or what it would have been with this subject alone.
  ProfileResult(const StepRunner &runner, const Machine &machine, Measurement measurement,
                uint64_t residentPeak);

  double samplesPerSecond() const;
  /// The share of the step that some launches take.
  double fractionOf(const std::function<bool(const Attribution &)> &filter) const;

  const pef::ProgramT &program;
  std::string path;
  Machine machine;
  std::vector<SampleShape> samples;
  Measurement measurement;
  std::vector<Attribution> attributions;
  Usage total;
  /// Absent on a GPU.
  std::optional<HostModel> model;
  /// A GPU's come from the plan.
  MemoryBreakdown memory;
  uint64_t peakBytes;
};

} // namespace kiln
