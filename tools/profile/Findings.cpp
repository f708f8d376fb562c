// Builds a ProfileResult from measured steps. A comparison matches modules by path, because no
// compiler decision changes a module's path.
#include "tools/profile/Findings.h"

#include "tools/profile/GpuModel.h"
#include "tools/profile/Subject.h"

namespace kiln {

ProfileResult::ProfileResult(const StepRunner &runner, const Machine &machine, Measurement given,
                             uint64_t residentPeak)
    : program(runner.program()), path(runner.artifact().path()), machine(machine),
      samples(runner.workload().shapes(runner.batchSize())), measurement(std::move(given)),
      attributions(attributeSteps(program, measurement.typicalSteps, machine.peaks)),
      total(sumUsage(attributions)), peakBytes(residentPeak) {
  if (pef::isCuda(program)) {
    memory = plannedGpuMemory(program);
    peakBytes = memory.total();
  } else {
    memory = model.emplace(program, machine, measurement, samples, peakBytes).memory();
  }
}

double ProfileResult::samplesPerSecond() const {
  return static_cast<double>(samples.size() * program.data_ranks) / measurement.stepSeconds;
}

double ProfileResult::fractionOf(const std::function<bool(const Attribution &)> &filter) const {
  return sumUsage(attributions, filter).seconds() / total.seconds();
}

} // namespace kiln
