// The formulas, their fit, and the sum over a step's calls on the threads that make them.
#include "tools/profile/HostModel.h"

#include "runtime/engine/Forward.h"
#include "runtime/mesh/SharedMemoryAllReduce.h"
#include "tools/profile/StepPlan.h"

#include <cmath>

namespace kiln {

/// What waking the other threads and waiting for the last of them adds to a shared launch.
static constexpr double forkJoinSeconds = 0.7e-6;
/// The passes of one core over memory for each byte that Open MPI sends within a machine, and for
/// each that SharedMemoryAllReduce takes in its place.
static constexpr double passesPerByteSent = 9.5, passesPerByteShared = 3;
/// What Open MPI's libraries and buffers add to a rank.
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
  // A matmul fetches the next panel of weights while it multiplies, which hides the shorter of the
  // two in part. It meets a gradient only in its epilogue.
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
  // A profile holds its images or recordings twice: as a workload, and as a batch.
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
  // The cores that compute also do the sending, so none of it is hidden.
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
