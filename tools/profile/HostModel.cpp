// Defines the time formula for a launch, fits it to the measured step, and simulates how a step's
// calls are scheduled on the threads.
#include "tools/profile/HostModel.h"

#include "runtime/engine/Forward.h"
#include "runtime/mesh/SharedMemoryAllReduce.h"

#include <cmath>

namespace kiln {

/// The overhead of a multithreaded launch: waking the other threads and waiting for the last one.
static constexpr double forkJoinSeconds = 0.7e-6;
/// The cost of sending one byte within a machine, in single-core passes over memory: with Open MPI,
/// and with SharedMemoryAllReduce.
static constexpr double passesPerByteSent = 9.5, passesPerByteShared = 3;
/// The resident memory that Open MPI's libraries and buffers add to each rank.
static constexpr uint64_t mpiResidentBytes = 16 << 20;

HostModel::HostModel(const pef::ProgramT &program, Machine given, const Measurement &measurement,
                     std::span<const SampleShape> samples, uint64_t peakBytes)
    : program(program), machine(std::move(given)), fits(program.kernels.size() + 2),
      measuredMemory(persistentMemory(program)) {
  fitKernels(measurement);
  StepEstimate own = predict(samples);
  stepScale = measurement.stepSeconds / own.stepSeconds;
  measuredMemory.activations = own.peakBytes - measuredMemory.total();
  measuredMemory.runtime = peakBytes - std::min(peakBytes, own.peakBytes);
}

size_t HostModel::fitIndexOf(const pef::LaunchT &launch) const {
  return launch.collective ? program.kernels.size() + launch.collective->is_wait : launch.kernel;
}

double HostModel::secondsOfLaunch(const pef::LaunchT &launch, const LaunchCost &cost,
                                  bool usesAllThreads, Cores cores, KernelFit fit) const {
  int threads = usesAllThreads ? cores.own : 1;
  double peak = machine.peaks.flopsIn(precisionOf(launch)) * threads / machine.threads;
  double arithmetic = cost.flops / peak;
  double rate = machine.readBandwidth(threads, cores.busy);
  double seconds = arithmetic + cost.bytes() / rate;
  // A matmul prefetches the next weight panel while it multiplies, so compute and weight traffic
  // partly overlap. Gradients are only accessed in the epilogue, which does not overlap.
  if (kindOf(launch) == pef::WorkKind::Matmul)
    seconds =
        std::hypot(fit.slowdown * arithmetic, cost.weightBytes / rate) + cost.stateBytes / rate;
  return fit.scale * (seconds + (threads > 1 ? forkJoinSeconds : 0));
}

void HostModel::fitKernels(const Measurement &measurement) {
  std::map<CallShape, std::vector<const TimedCall *>> callsByShape;
  for (const TimedStep &step : measurement.typicalSteps)
    for (const TimedCall &call : step.calls)
      callsByShape[call.shape].push_back(&call);

  struct Observation {
    const pef::LaunchT *launch;
    LaunchCost cost;
    bool usesAllThreads;
    double count;
  };
  std::vector<std::vector<Observation>> observed(fits.size());
  std::vector<double> measured(fits.size());
  for (const auto &[shape, calls] : callsByShape) {
    const pef::Tables<pef::LaunchT> &launches = program.entry_points[shape.entry]->launches;
    for (size_t i = 0; i < launches.size(); ++i) {
      const pef::LaunchT &launch = *launches[i];
      if (isSkipped(launch, shape))
        continue;
      observed[fitIndexOf(launch)].push_back({&launch, costOf(program, launch, shape),
                                              shape.usesAllThreads,
                                              static_cast<double>(calls.size())});
      for (const TimedCall *call : calls)
        measured[fitIndexOf(launch)] += call->seconds[i];
    }
  }

  for (size_t kernel = 0; kernel < fits.size(); ++kernel) {
    auto modeled = [&](double slowdown) {
      double sum = 0;
      for (const auto &[launch, cost, usesAllThreads, count] : observed[kernel])
        sum += count * secondsOfLaunch(*launch, cost, usesAllThreads,
                                       {machine.threads, machine.threads}, {slowdown});
      return sum;
    };
    double low = 1, high = 1024;
    while (high / low > 1.001) {
      double middle = std::sqrt(low * high);
      (modeled(middle) < measured[kernel] ? low : high) = middle;
    }
    if (modeled(low) > 0)
      fits[kernel] = {low, measured[kernel] / modeled(low)};
  }
}

double HostModel::secondsOfCalls(std::span<const CallShape> calls, Cores cores) const {
  std::map<CallShape, double> cache;
  std::vector<double> freeAt(cores.own);
  for (const CallShape &call : calls) {
    auto [seconds, isNew] = cache.emplace(call, 0);
    for (const auto &launch : program.entry_points[call.entry]->launches)
      if (isNew && !isSkipped(*launch, call))
        seconds->second += secondsOfLaunch(*launch, costOf(program, *launch, call),
                                           call.usesAllThreads, cores, fits[fitIndexOf(*launch)]);
    if (call.usesAllThreads)
      std::ranges::fill(freeAt, std::ranges::max(freeAt) + seconds->second);
    else
      *std::ranges::min_element(freeAt) += seconds->second;
  }
  return std::ranges::max(freeAt);
}

StepEstimate HostModel::estimateStep(std::span<const SampleShape> samples, Cores cores,
                                     size_t streams, size_t tokenBudget) const {
  std::vector<CallShape> calls = planStep(program, samples, streams, tokenBudget);
  uint64_t activations = residentActivations(program, calls, cores.own, machine.pageBytes);
  // The profiler keeps two copies of each image or audio input: one in the workload and one in the
  // batch.
  if (std::optional<SignalLayout> layout = SignalLayout::of(*program.model))
    for (const SampleShape &sample : samples)
      activations += 2 * sizeof(float) * *pef::elementCount(layout->shapeFor(sample.tokens));
  uint64_t peak = measuredMemory.total() - measuredMemory.activations + activations;
  return {.stepSeconds = stepScale * secondsOfCalls(calls, cores),
          .peakBytes = peak,
          .fits = peak * (cores.busy / cores.own) <= machine.memoryBytes,
          .tokenBudget = tokenBudget};
}

StepEstimate HostModel::predictWithBudget(std::span<const SampleShape> samples,
                                          size_t tokenBudget) const {
  return estimateStep(samples, {machine.threads, machine.threads},
                      streamCount(program, machine.threads), tokenBudget);
}

StepEstimate HostModel::predict(std::span<const SampleShape> samples, uint32_t replicas,
                                double networkBytes) const {
  if (replicas == 1)
    return predictWithBudget(samples, limitsOf(program).rows);
  auto ranksPerMachine = std::min<uint32_t>(replicas, machine.cores);
  int threads = std::min(machine.threads, machine.cores / static_cast<int>(ranksPerMachine));
  Cores cores{threads, threads * static_cast<int>(ranksPerMachine)};
  StepEstimate step = estimateStep(samples, cores, /*streams=*/1, limitsOf(program).rows);
  step.peakBytes += mpiResidentBytes;
  step.machines = (replicas + ranksPerMachine - 1) / ranksPerMachine;
  // Communication runs on the compute cores, so none of it overlaps with computation.
  double sent = ringAllReduceBytes(static_cast<double>(measuredMemory.gradients), replicas);
  bool sharesMemory = step.machines == 1 && replicas <= SharedMemoryAllReduce::maxRanks;
  double passes = sharesMemory ? passesPerByteShared : passesPerByteSent;
  step.communicationSeconds = sent * passes / machine.readBandwidth(1, cores.busy) +
                              (step.machines > 1 ? sent / networkBytes : 0);
  step.stepSeconds += step.communicationSeconds;
  return step;
}

size_t HostModel::largestBatch(SampleShape sample) const {
  auto others = static_cast<double>(measuredMemory.total() - measuredMemory.activations);
  return largestCall(program, sample, static_cast<double>(machine.memoryBytes) - others);
}

} // namespace kiln
