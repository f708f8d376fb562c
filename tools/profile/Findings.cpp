// Books a measurement and fits the model to it.
#include "tools/profile/Findings.h"

#include "tools/profile/GpuModel.h"
#include "tools/profile/Subject.h"

namespace kiln {

Findings::Findings(const Subject &subject, const Machine &machine, Measurement given,
                   uint64_t residentPeak)
    : program(subject.program()), path(subject.artifact().path()), machine(machine),
      samples(subject.workload().shapes(subject.batchSize())), measurement(std::move(given)),
      bookings(bookSteps(program, measurement.typicalSteps, machine.roofs)),
      total(sumBookings(bookings)), peakBytes(residentPeak) {
  if (pef::isCuda(program)) {
    memory = plannedGpuMemory(program);
    peakBytes = memory.total();
  } else {
    memory = model.emplace(program, machine, measurement, samples, peakBytes).memory();
  }
}

double Findings::samplesPerSecond() const {
  return static_cast<double>(samples.size() * program.data_ranks) / measurement.stepSeconds;
}

double Findings::shareOf(const std::function<bool(const Booking &)> &counts) const {
  return sumBookings(bookings, counts).seconds() / total.seconds();
}

} // namespace kiln
