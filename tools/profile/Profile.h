// The top level of `kiln profile`: its options, measurements and predictions.
#pragma once

#include "tools/profile/Advice.h"
#include "tools/profile/Predictor.h"
#include "tools/profile/StepRunner.h"

#include <future>

namespace kiln {

/// Every combination of `batches`, `devices` and `deviceCounts` is predicted. An empty list
/// defaults to the measured value. If all three are empty, a measured profile makes no predictions.
struct ProfileOptions {
  RunOptions run;
  std::optional<size_t> batchSize;
  /// With zero steps, the artifact is not loaded for execution.
  MeasureOptions measure;
  std::filesystem::path baseline, deviceTable;
  std::vector<BatchChoice> batches;
  std::vector<std::string> devices;
  std::vector<uint32_t> deviceCounts;
  /// The number of samples to estimate a cost for, and the cloud instances to consider.
  std::optional<double> samples;
  std::vector<std::string> instances;
  /// Recompiles a CPU artifact for a GPU, or returns null. It is called at most once for each value
  /// of `hasBf16`.
  std::function<std::unique_ptr<Artifact>(const Artifact &, bool hasBf16)> compileForGpu;
};

class Profile {
public:
  /// Validates the options as far as possible before it measures anything.
  explicit Profile(const ProfileOptions &options);

  const pef::ProgramT &program() const { return artifact.program(); }
  const Workload &workload() const { return runner ? runner->workload() : *predictionOnlyWorkload; }
  Predictor predictor() const;

  Artifact artifact;
  size_t batchSize;
  DeviceTable table;
  std::optional<ProfileResult> result, baseline;
  std::vector<Advice> advice;
  std::vector<Prediction> predictions;
  /// One entry for each predicted device.
  std::vector<DeviceCapacity> capacities;
  std::vector<PricedRun> prices;

private:
  void validateOptions(const ProfileOptions &options) const;
  void measure(const ProfileOptions &options);
  void predict(const ProfileOptions &options);

  /// Keyed by whether the GPU supports bf16. Each is compiled on first use.
  std::map<bool, std::shared_future<std::unique_ptr<Artifact>>> gpuPlans;
  std::optional<StepRunner> runner, baselineRunner;
  /// Used only if no steps are measured.
  std::optional<Workload> predictionOnlyWorkload;
};

/// Describes the device that runs the program. A GPU's peaks come from the device table, if it is
/// listed there.
Machine machineFor(const pef::ProgramT &program, const RunOptions &options,
                   const DeviceTable &table);

DeviceTable loadDeviceTable(const std::filesystem::path &path);

} // namespace kiln
