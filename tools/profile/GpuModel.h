// Predicts a step on a GPU from the plan and the device table alone.
#pragma once

#include "tools/profile/DeviceTable.h"
#include "tools/profile/Forecast.h"
#include "tools/profile/MemoryModel.h"

namespace kiln {

/// Products are taken to be in 16 bits, whatever the artifact has, since the table's efficiencies
/// were found in fp16.
class GpuModel {
public:
  /// Times come from the launches of `program`, and memory from `plan`. The arguments must outlive
  /// this.
  GpuModel(const pef::ProgramT &program, const pef::ProgramT &plan, const GpuSpec &gpu)
      : program(program), plan(plan), gpu(gpu) {}

  std::string precision() const { return gpu.peaks.flops.contains("bf16") ? "bf16" : "fp16"; }

  /// For replicas that each take `samples`.
  StepEstimate predict(std::span<const SampleShape> samples, uint32_t replicas) const;

  /// The most samples that the device's memory would hold in one call.
  size_t largestBatch(SampleShape sample) const;

private:
  struct CallTime {
    double seconds = 0, backwardSeconds = 0;
  };

  CallTime timeOf(const CallShape &call) const;
  uint64_t peakAt(size_t tokenBudget) const;
  double exposedCommunication(uint32_t replicas, double backwardSeconds) const;

  const pef::ProgramT &program, &plan;
  const GpuSpec &gpu;
};

/// What an artifact for a GPU takes of it.
MemoryBreakdown plannedGpuMemory(const pef::ProgramT &program);

} // namespace kiln
