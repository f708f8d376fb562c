// Predicts the time and memory of a step on a GPU, using only the compiled program and the device
// table.
#pragma once

#include "tools/profile/DeviceTable.h"
#include "tools/profile/MemoryModel.h"
#include "tools/profile/StepPlan.h"

namespace kiln {

/// Matmuls are assumed to run in 16 bits regardless of the artifact's precision, because the
/// table's efficiencies were calibrated in fp16.
class GpuModel {
public:
  /// Times come from the launches of `program`, and memory from `plan`. The arguments must outlive
  /// this object.
  GpuModel(const pef::ProgramT &program, const pef::ProgramT &plan, const GpuSpec &gpu)
      : program(program), plan(plan), gpu(gpu) {}

  std::string precision() const { return gpu.peaks.flops.contains("bf16") ? "bf16" : "fp16"; }

  /// Predicts a data-parallel step in which each replica processes `samples`.
  StepEstimate predict(std::span<const SampleShape> samples, uint32_t replicas) const;

  /// The largest number of samples that fit in device memory as a single call.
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

/// The device memory that a GPU artifact needs, according to its memory plan.
MemoryBreakdown plannedGpuMemory(const pef::ProgramT &program);

} // namespace kiln
