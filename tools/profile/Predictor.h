// Predicts throughput, memory and cost for other batch sizes, devices and replica counts.
#pragma once

#include "tools/profile/GpuModel.h"
#include "tools/profile/HostModel.h"

namespace kiln {

/// The device name that refers to the measured CPU.
constexpr std::string_view hostDevice = "host";

struct BatchChoice {
  /// The batch size per replica.
  size_t size;
  /// If set, every sample has this length instead of its length in the workload.
  std::optional<size_t> tokens;
};

struct Prediction {
  std::string device;
  uint32_t devices;
  size_t batchSize;
  /// The mean length of the samples.
  double sequenceLength;
  StepEstimate step;
  double samplesPerSecond;
};

struct DeviceCapacity {
  std::string name;
  /// Empty if the prediction uses the artifact's own precision.
  std::string precision;
  uint64_t memoryBytes;
  /// The largest batch that fits in one call. Absent if a call always takes a single audio input.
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
  /// Returns the program whose memory plan applies to the given GPU.
  using GpuPlan = std::function<const pef::ProgramT &(const GpuSpec &)>;

  /// `host` is null unless the steps were measured on a CPU. The arguments must outlive this
  /// object.
  Predictor(const pef::ProgramT &program, GpuPlan gpuPlan, const Workload &workload,
            const DeviceTable &table, const HostModel *host)
      : program(program), gpuPlan(std::move(gpuPlan)), workload(workload), table(table),
        host(host) {}

  /// The devices that can be predicted. The host comes first, if it was measured.
  std::vector<std::string> deviceNames() const;

  /// `device` is `hostDevice` or a name from the device table.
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
