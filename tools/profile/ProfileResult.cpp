// Builds a ProfileResult from measured steps. A comparison matches modules by path, because no
// compiler decision changes a module's path.
#include "tools/profile/ProfileResult.h"

#include "tools/profile/GpuModel.h"
#include "tools/profile/StepRunner.h"

#include <cmath>

namespace kiln {

ProfileResult::ProfileResult(const StepRunner &runner, const Machine &machine, Measurement given,
                             uint64_t residentPeak)
    : program(runner.program()), path(runner.artifact().path()), machine(machine),
      samples(runner.workload().shapes(runner.batchSize())), measurement(std::move(given)),
      attributions(attributeSteps(program, measurement.typicalSteps, machine.peaks)),
      total(sumUsage(attributions)), scaling(attributions, runner.taskCounts()),
      peakBytes(residentPeak) {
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
