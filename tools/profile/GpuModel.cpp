// Uses a roofline model for each launch and a ring all-reduce model for the gradients. The
// constants are estimates, not measurements.
#include "tools/profile/GpuModel.h"

#include <cmath>
#include <map>

namespace kiln {

/// The largest token budgets that the compiler chooses for a GPU by itself.
static constexpr size_t gpuInferenceTokens = 8192, gpuTrainingTokens = 16384;
/// The time from the end of one kernel in a CUDA graph until the next one fills the device.
static constexpr double gpuLaunchSeconds = 4e-6;
/// The fraction of the data sheet's memory bandwidth that a streaming kernel achieves.
static constexpr double gpuBandwidthEfficiency = 0.8;
/// Memory for the CUDA context, library code and the cuBLASLt workspace.
static constexpr uint64_t gpuRuntimeBytes = 512 << 20;
/// The latency of one ring hop within a machine, and between machines.
static constexpr double linkHopSeconds = 5e-6, networkHopSeconds = 30e-6;

/// Inference uses a second stream to keep the device busy.
static uint64_t gpuStreams(const pef::ProgramT &program) {
  return pef::isTraining(program) ? 1 : 2;
}

MemoryBreakdown plannedGpuMemory(const pef::ProgramT &program) {
  MemoryBreakdown parts = persistentMemory(program);
  parts.activations = gpuStreams(program) * program.arena_bytes;
  parts.runtime = gpuRuntimeBytes;
  return parts;
}

GpuModel::CallTime GpuModel::timeOf(const CallShape &call) const {
  const pef::EntryPointT &entry = *program.entry_points[call.entry];
  // Compiling for a GPU merges the optimizer's many launches into a few, so a CPU artifact's
  // optimizer launches get no launch overhead.
  double start =
      entry.role == pef::EntryRole::Update && !pef::isCuda(program) ? 0 : gpuLaunchSeconds;
  double flopRate = gpu.peaks.flopsIn(precision()) * gpu.efficiency;
  double byteRate = gpu.peaks.bytes * gpuBandwidthEfficiency;
  CallTime time;
  for (const auto &launch : entry.launches) {
    if (launch->collective || isSkipped(*launch, call))
      continue;
    LaunchCost cost = costOf(program, *launch, call, /*operandBytes=*/2);
    // cuBLASLt reads activations without packing them. Packing a weight is still counted, because
    // it models the conversion to 16 bits.
    if (kindOf(*launch) == pef::WorkKind::Pack && cost.weightBytes == 0)
      continue;
    double seconds = start + std::max(cost.flops / flopRate, cost.bytes() / byteRate);
    time.seconds += seconds;
    time.backwardSeconds += launch->work->is_backward ? seconds : 0;
  }
  return time;
}

uint64_t GpuModel::peakAt(size_t tokenBudget) const {
  MemoryBreakdown parts = plannedGpuMemory(plan);
  parts.activations = gpuStreams(program) * plannedArena(plan, tokenBudget);
  return parts.total();
}

/// The gradient all-reduces overlap with the last call's backward pass, except for that of the
/// embeddings, whose gradient is computed last.
double GpuModel::exposedCommunication(uint32_t replicas, double backwardSeconds) const {
  uint64_t largest = 0;
  for (const auto &parameter : program.parameters)
    if (parameter->gradient >= 0)
      largest = std::max(largest, program.buffers[parameter->gradient]->size);
  bool leavesMachine = replicas > gpu.perMachine;
  double rate = leavesMachine ? std::min(gpu.linkBytes, gpu.networkBytes) : gpu.linkBytes;
  auto secondsFor = [&](uint64_t bytes) {
    return ringAllReduceBytes(static_cast<double>(bytes), replicas) / rate +
           2.0 * (replicas - 1) * (leavesMachine ? networkHopSeconds : linkHopSeconds);
  };
  return std::max(secondsFor(persistentMemory(program).gradients) - backwardSeconds,
                  secondsFor(largest));
}

StepEstimate GpuModel::predict(std::span<const SampleShape> samples, uint32_t replicas) const {
  size_t tokens = std::lround(meanLength(samples) * std::ssize(samples));
  size_t minBudget = program.model->max_seq_length;
  size_t maxBudget = pef::isTraining(program) ? gpuTrainingTokens : gpuInferenceTokens;
  // As `memory_budget` would, lower the budget until the step fits.
  StepEstimate step{.machines = (replicas + gpu.perMachine - 1) / gpu.perMachine,
                    .tokenBudget = std::max(std::min(tokens, maxBudget), minBudget)};
  if (pef::isCuda(program))
    step.tokenBudget = minBudget = limitsOf(program).rows;
  for (;; step.tokenBudget = std::max(step.tokenBudget * 3 / 4, minBudget)) {
    step.peakBytes = peakAt(step.tokenBudget);
    step.fits = step.peakBytes <= gpu.memoryBytes;
    if (step.fits || step.tokenBudget == minBudget)
      break;
  }

  std::vector<CallShape> calls = planStep(program, samples, /*streams=*/1, step.tokenBudget);
  std::map<CallShape, CallTime> cache;
  for (const CallShape &call : calls) {
    if (!cache.contains(call))
      cache[call] = timeOf(call);
    step.stepSeconds += cache[call].seconds;
  }
  if (pef::isTraining(program) && replicas > 1)
    step.communicationSeconds =
        exposedCommunication(replicas, cache[calls[calls.size() - 2]].backwardSeconds);
  step.stepSeconds += step.communicationSeconds;
  return step;
}

size_t GpuModel::largestBatch(SampleShape sample) const {
  auto others = static_cast<double>(persistentMemory(plan).total() + gpuRuntimeBytes);
  double available = static_cast<double>(gpu.memoryBytes) - others;
  return largestCall(plan, sample, available / static_cast<double>(gpuStreams(program)));
}

} // namespace kiln
