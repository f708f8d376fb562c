// Follows buffers through their offsets and lifetimes.
#include "runtime/profile/MemoryModel.h"

#include "runtime/pef/Format.h"
#include "runtime/profile/StepPlan.h"

#include <map>
#include <numeric>
#include <set>

namespace kiln {

MemoryParts persistentMemory(const pef::ProgramT &program) {
  MemoryParts parts{.weights = program.weights_bytes};
  std::set<int32_t> gradients;
  for (const auto &parameter : program.parameters)
    if (parameter->gradient >= 0 && gradients.insert(parameter->gradient).second)
      parts.gradients += program.buffers[parameter->gradient]->size;
  (pef::isTraining(program) ? parts.optimizer : parts.caches) =
      program.state_bytes - std::min(parts.gradients, program.state_bytes);
  return parts;
}

/// The first and the last launch of each arena buffer that the call uses.
static std::map<int64_t, std::pair<size_t, size_t>> lifetimesIn(const pef::ProgramT &program,
                                                                const CallShape &call) {
  std::map<int64_t, std::pair<size_t, size_t>> lifetimes;
  const pef::Tables<pef::LaunchT> &launches = program.entry_points[call.entry]->launches;
  for (size_t i = 0; i < launches.size(); ++i)
    for (const pef::Argument &argument : launches[i]->arguments)
      if (argument.kind() == pef::ArgumentKind::Buffer && !isSkipped(*launches[i], call) &&
          program.buffers[argument.value()]->storage == pef::Storage::Arena)
        lifetimes.try_emplace(argument.value(), i, i).first->second.second = i;
  return lifetimes;
}

static uint64_t touchedBytes(const pef::ProgramT &program, const std::set<CallShape> &calls,
                             uint64_t pageBytes) {
  std::vector<std::pair<uint64_t, uint64_t>> stretches;
  for (const CallShape &call : calls)
    for (const auto &[index, lifetime] : lifetimesIn(program, call)) {
      const pef::BufferT &buffer = *program.buffers[index];
      if (auto bytes = static_cast<uint64_t>(bytesInCall(program, buffer, call)); bytes > 0)
        stretches.emplace_back(buffer.offset / pageBytes * pageBytes,
                               pef::alignUp(buffer.offset + bytes, pageBytes));
    }
  std::ranges::sort(stretches);
  uint64_t total = 0, reached = 0;
  for (auto [begin, end] : stretches) {
    total += std::max(end, reached) - std::max(begin, reached);
    reached = std::max(end, reached);
  }
  return total;
}

/// The runtime copies each call's outputs out of the arena.
static uint64_t outputBytes(const pef::ProgramT &program, const std::set<CallShape> &calls) {
  double most = 0;
  for (const CallShape &call : calls)
    for (const auto &port : program.entry_points[call.entry]->outputs)
      most = std::max(most, bytesInCall(program, *program.buffers[port->buffer], call));
  return static_cast<uint64_t>(most);
}

uint64_t residentActivations(const pef::ProgramT &program, std::span<const CallShape> calls,
                             size_t threads, uint64_t pageBytes) {
  if (pef::isTraining(program))
    return program.arena_bytes + threads * program.scratch_bytes;
  // A thread's first call is its largest. Thread 0 also makes those that are shared.
  std::map<size_t, std::set<CallShape>> streams;
  size_t alone = 0;
  for (const CallShape &call : calls)
    streams[call.isShared ? 0 : alone++ % threads].insert(call);
  auto pageOf = [&](uint64_t bytes) { return bytes < pef::hugePageBytes ? 4096 : pageBytes; };
  uint64_t total = 0;
  for (const auto &[thread, own] : streams) {
    bool shares = std::ranges::any_of(own, &CallShape::isShared);
    total += touchedBytes(program, own, pageOf(program.arena_bytes)) + outputBytes(program, own) +
             pef::alignUp((shares ? threads : 1) * program.scratch_bytes,
                          pageOf(threads * program.scratch_bytes));
  }
  return total;
}

uint64_t liveActivations(const pef::ProgramT &program, const CallShape &call) {
  std::vector<double> changes(program.entry_points[call.entry]->launches.size() + 1);
  for (const auto &[index, lifetime] : lifetimesIn(program, call)) {
    const pef::BufferT &buffer = *program.buffers[index];
    double bytes = bytesInCall(program, buffer, call);
    // A greater budget has more windows, not larger ones.
    if (buffer.space >= 0 && program.spaces[buffer.space]->parent >= 0)
      bytes = std::min(bytes, static_cast<double>(buffer.size));
    changes[lifetime.first] += bytes;
    changes[lifetime.second + 1] -= bytes;
  }
  std::partial_sum(changes.begin(), changes.end(), changes.begin());
  return static_cast<uint64_t>(std::ranges::max(changes));
}

size_t largestCall(const pef::ProgramT &program, SampleShape sample, double room) {
  // The greatest token budget that can be compiled.
  constexpr size_t mostTokens = 1 << 20;
  size_t fitting = 0, failing = mostTokens / sample.tokens + 1;
  while (failing - fitting > 1) {
    std::vector<SampleShape> samples((fitting + failing) / 2, sample);
    auto needed = static_cast<double>(liveActivations(program, shapeOfCall(program, samples)));
    (needed <= room ? fitting : failing) = samples.size();
  }
  return fitting;
}

} // namespace kiln
