// All that is known of one measured artifact.
#pragma once

#include "tools/profile/Breakdown.h"
#include "tools/profile/HostModel.h"

namespace kiln {

class Subject;

/// The subject must outlive it.
struct Findings {
  /// `residentPeak` is the process's, or what it would have been with this subject alone.
  Findings(const Subject &subject, const Machine &machine, Measurement measurement,
           uint64_t residentPeak);

  double samplesPerSecond() const;
  /// The share of the step that some launches take.
  double shareOf(const std::function<bool(const Booking &)> &counts) const;

  const pef::ProgramT &program;
  std::string path;
  Machine machine;
  std::vector<SampleShape> samples;
  Measurement measurement;
  std::vector<Booking> bookings;
  Usage total;
  /// Absent on a GPU.
  std::optional<HostModel> model;
  /// A GPU's come from the plan.
  MemoryParts memory;
  uint64_t peakBytes;
};

} // namespace kiln
