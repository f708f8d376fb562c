// Predicts other steps on the CPU that one step was measured on.
#pragma once

#include "tools/profile/Forecast.h"
#include "tools/profile/Machine.h"
#include "tools/profile/Measurement.h"
#include "tools/profile/MemoryModel.h"

namespace kiln {

/// Each kernel has a formula in its FLOPs and bytes and the machine's roofs, with one unknown that
/// the measurement settles.
class HostModel {
public:
  /// `samples` are the measured batch, in which the process reached `peakBytes`. The program must
  /// outlive this.
  HostModel(const pef::ProgramT &program, Machine machine, const Measurement &measurement,
            std::span<const SampleShape> samples, uint64_t peakBytes);

  /// Of the measured step.
  const MemoryBreakdown &memory() const { return measuredMemory; }
  uint64_t memoryBytes() const { return machine.memoryBytes; }

  /// For replicas that each take `samples`. They divide the cores as `kiln run` would, down to one
  /// each, and then take further machines like this one, which exchange `networkBytes` a second.
  StepEstimate predict(std::span<const SampleShape> samples, uint32_t replicas = 1,
                       double networkBytes = 0) const;

  /// For one replica, had it been compiled with another budget.
  StepEstimate predictWithBudget(std::span<const SampleShape> samples, size_t tokenBudget) const;

  /// The most samples that the machine's memory would hold in one call.
  size_t largestBatch(SampleShape sample) const;

private:
  /// A rank's threads, and those of all the ranks on its machine.
  struct Cores {
    int own, busy;
  };

  struct KernelFit {
    /// How many times longer a matmul's arithmetic takes than at the peak.
    double slowdown = 1;
    /// The measured time over the formula's.
    double scale = 1;
  };

  size_t fitIndexOf(const pef::LaunchT &launch) const;
  void fitKernels(const Measurement &measurement);
  double secondsOfLaunch(const pef::LaunchT &launch, const LaunchCost &cost, bool usesAllThreads,
                         Cores cores, KernelFit fit) const;
  double secondsOfCalls(std::span<const CallShape> calls, Cores cores) const;
  StepEstimate estimateStep(std::span<const SampleShape> samples, Cores cores, size_t streams,
                            size_t tokenBudget) const;

  const pef::ProgramT &program;
  Machine machine;
  std::vector<KernelFit> fits;
  /// The measured step over the model's, for the time between launches.
  double stepScale = 1;
  MemoryBreakdown measuredMemory;
};

} // namespace kiln
