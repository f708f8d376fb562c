// The body of `kiln profile`: what it is asked, and what it finds.
#pragma once

#include "tools/profile/Advice.h"
#include "tools/profile/Predictor.h"
#include "tools/profile/Subject.h"

#include <future>

namespace kiln {

/// The predictions are those of every batch, device and count together. An empty list stands for
/// the measured one, unless all three are empty.
struct ProfileOptions {
  RunOptions run;
  std::optional<size_t> batchSize;
  /// Zero steps leave the artifact unloaded.
  MeasureOptions measure;
  std::filesystem::path baseline, deviceTable;
  std::vector<BatchChoice> batches;
  std::vector<std::string> devices;
  std::vector<uint32_t> deviceCounts;
  /// The run to price, and where.
  std::optional<double> samples;
  std::vector<std::string> instances;
  /// Gives the artifact of a CPU as it would be for a GPU, or null. It is called at most once for
  /// GPUs that have bf16, and once for those that do not.
  std::function<std::unique_ptr<Artifact>(const Artifact &, bool hasBf16)> compileForGpu;
};

class Profile {
public:
  /// Refuses what it can before it measures.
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
  /// Of the devices that were predicted for.
  std::vector<DeviceCapacity> capacities;
  std::vector<PricedRun> prices;

private:
  void validateOptions(const ProfileOptions &options) const;
  void measure(const ProfileOptions &options);
  void predict(const ProfileOptions &options);

  /// By whether the GPU has bf16. Each is deferred until such a GPU is asked about.
  std::map<bool, std::shared_future<std::unique_ptr<Artifact>>> gpuPlans;
  std::optional<StepRunner> runner, baselineRunner;
  /// The workload of a profile without steps.
  std::optional<Workload> predictionOnlyWorkload;
};

/// The limits of what runs the program. A GPU's are the table's, if it has that GPU.
Machine machineFor(const pef::ProgramT &program, const RunOptions &options,
                   const DeviceTable &table);

DeviceTable loadDeviceTable(const std::filesystem::path &path);

} // namespace kiln
