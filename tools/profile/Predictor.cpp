// Selects the CPU or GPU cost model for a device, and converts its step time into throughput.
#include "tools/profile/Predictor.h"

#include "runtime/pef/Sharding.h"
#include "tools/profile/StepPlan.h"

namespace kiln {

std::vector<std::string> Predictor::deviceNames() const {
  std::vector<std::string> names;
  if (host)
    names.emplace_back(hostDevice);
  if (pef::rankCount(program) == 1)
    std::ranges::transform(table.gpus, std::back_inserter(names), &GpuSpec::name);
  return names;
}

Prediction Predictor::predict(std::string_view device, BatchChoice batch, uint32_t devices) const {
  std::vector<SampleShape> samples = workload.shapes(batch.size, batch.tokens);
  Prediction prediction{.device = std::string(device),
                        .devices = devices * pef::rankCount(program),
                        .batchSize = batch.size,
                        .sequenceLength = meanLength(samples)};
  prediction.step = device == hostDevice
                        ? host->predict(samples, devices, table.hostNetworkBytes)
                        : GpuModel(program, gpuPlan(table.gpu(device)), table.gpu(device))
                              .predict(samples, devices);
  prediction.samplesPerSecond =
      static_cast<double>(batch.size * devices * program.data_ranks) / prediction.step.stepSeconds;
  return prediction;
}

DeviceCapacity Predictor::capacity(std::string_view device) const {
  SampleShape median = workload.shapes(1).front();
  DeviceCapacity capacity;
  if (device == hostDevice) {
    capacity = {std::string(device), "", host->memoryBytes(), host->largestBatch(median), true};
  } else {
    const GpuSpec &gpu = table.gpu(device);
    GpuModel model(program, gpuPlan(gpu), gpu);
    capacity = {gpu.name, model.precision(), gpu.memoryBytes, model.largestBatch(median),
                gpu.isCalibrated};
  }
  if (limitsOf(program).sequences == 1)
    capacity.largestBatch.reset();
  return capacity;
}

PricedRun Predictor::price(const CloudInstance &instance, BatchChoice batch, double samples) const {
  return {instance, predict(instance.device, batch, instance.devices), samples};
}

} // namespace kiln
