// A CPU cost model that is fitted to one measured step, and predicts other batch sizes and replica
// counts on the same machine.
#pragma once

#include "tools/profile/Machine.h"
#include "tools/profile/Measurement.h"
#include "tools/profile/MemoryModel.h"
#include "tools/profile/StepPlan.h"

namespace kiln {

/// A kernel's time is a function of its FLOPs, its bytes and the machine's roofline peaks, with one
/// free parameter that is fitted to the measurement.
class HostModel {
public:
  /// `samples` is the measured batch, and `peakBytes` is the process's peak memory while running
  /// it. The program must outlive this object.
  HostModel(const pef::ProgramT &program, Machine machine, const Measurement &measurement,
            std::span<const SampleShape> samples, uint64_t peakBytes);

  /// The memory breakdown of the measured step.
  const MemoryBreakdown &memory() const { return measuredMemory; }
  uint64_t memoryBytes() const { return machine.memoryBytes; }

  /// Predicts a data-parallel step in which each replica processes `samples`. The replicas divide
  /// the cores as under `kiln run`, down to one core each. Further replicas use more machines of
  /// the same kind, connected at `networkBytes` per second.
  StepEstimate predict(std::span<const SampleShape> samples, uint32_t replicas = 1,
                       double networkBytes = 0) const;

  /// Predicts a step on one replica, as if the program had been compiled with `tokenBudget`.
  StepEstimate predictWithBudget(std::span<const SampleShape> samples, size_t tokenBudget) const;

  /// The largest number of samples that fit in the machine's memory as a single call.
  size_t largestBatch(SampleShape sample) const;

private:
  /// The thread count of one rank, and of all ranks on its machine.
  struct Cores {
    int own, busy;
  };

  struct KernelFit {
    /// The ratio of a matmul's compute time to its time at peak FLOP/s.
    double slowdown = 1;
    /// The ratio of the measured time to the formula's time.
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
  /// The ratio of the measured step time to the modeled one. It accounts for the time between
  /// launches.
  double stepScale = 1;
  MemoryBreakdown measuredMemory;
};

} // namespace kiln
