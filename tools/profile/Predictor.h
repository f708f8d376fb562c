// Answers what another batch, device or number of replicas would give, and what it would cost.
#pragma once

#include "tools/profile/GpuModel.h"
#include "tools/profile/HostModel.h"

namespace kiln {

/// The name of the measured CPU among the devices.
constexpr std::string_view hostDevice = "host";

struct BatchChoice {
  /// For each replica.
  size_t size;
  /// Of every sample, in place of the workload's lengths.
  std::optional<size_t> tokens;
};

struct Prediction {
  std::string device;
  uint32_t devices;
  size_t batchSize;
  /// The mean.
  double sequenceLength;
  StepEstimate step;
  double samplesPerSecond;
};

struct DeviceCapacity {
  std::string name;
  /// Empty for the artifact's own.
  std::string precision;
  uint64_t memoryBytes;
  /// The most samples that fit in one call. None where a call takes one recording anyway.
  std::optional<size_t> largestBatch;
  bool isCalibrated;
};

struct PricedRun {
  CloudInstance instance;
  Prediction prediction;
  double samples;

  double seconds() const { return samples / prediction.samplesPerSecond; }
  double dollars() const { return seconds() / 3600 * instance.dollarsPerHour; }
};

class Predictor {
public:
  /// Gives the program whose memory a GPU would hold.
  using GpuPlan = std::function<const pef::ProgramT &(const GpuSpec &)>;

  /// `host` is null unless a CPU was measured. The arguments must outlive this.
  Predictor(const pef::ProgramT &program, GpuPlan gpuPlan, const Workload &workload,
            const DeviceTable &table, const HostModel *host)
      : program(program), gpuPlan(std::move(gpuPlan)), workload(workload), table(table),
        host(host) {}

  /// All that can be predicted for: the host first, if it was measured.
  std::vector<std::string> deviceNames() const;

  /// A device is `hostDevice`, or one of the table's.
  Prediction predict(std::string_view device, BatchChoice batch, uint32_t devices) const;
  DeviceCapacity capacity(std::string_view device) const;
  PricedRun price(const CloudInstance &instance, BatchChoice batch, double samples) const;

private:
  const pef::ProgramT &program;
  GpuPlan gpuPlan;
  const Workload &workload;
  const DeviceTable &table;
  const HostModel *host;
};

} // namespace kiln
