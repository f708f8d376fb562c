// Estimates memory use from the offsets and lifetimes of the buffers in the memory plan.
#include "tools/profile/MemoryModel.h"

#include "runtime/pef/Format.h"
#include "tools/profile/StepPlan.h"

#include <cmath>
#include <map>
#include <numeric>
#include <set>

namespace kiln {

MemoryBreakdown persistentMemory(const pef::ProgramT &program) {
  MemoryBreakdown parts{.weights = program.weights_bytes};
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
  std::vector<std::pair<uint64_t, uint64_t>> ranges;
  for (const CallShape &call : calls)
    for (const auto &[index, lifetime] : lifetimesIn(program, call)) {
      const pef::BufferT &buffer = *program.buffers[index];
      if (auto bytes = static_cast<uint64_t>(bytesInCall(program, buffer, call)); bytes > 0)
        ranges.emplace_back(buffer.offset / pageBytes * pageBytes,
                            pef::alignUp(buffer.offset + bytes, pageBytes));
    }
  std::ranges::sort(ranges);
  uint64_t total = 0, reached = 0;
  for (auto [begin, end] : ranges) {
    total += std::max(end, reached) - std::max(begin, reached);
    reached = std::max(end, reached);
  }
  return total;
}

/// The runtime copies each call's outputs out of the arena.
static uint64_t outputBytes(const pef::ProgramT &program, const std::set<CallShape> &calls) {
  double peak = 0;
  for (const CallShape &call : calls)
    for (const auto &port : program.entry_points[call.entry]->outputs)
      peak = std::max(peak, bytesInCall(program, *program.buffers[port->buffer], call));
  return static_cast<uint64_t>(peak);
}

uint64_t residentActivations(const pef::ProgramT &program, std::span<const CallShape> calls,
                             size_t threads, uint64_t pageBytes) {
  if (pef::isTraining(program))
    return program.arena_bytes + threads * program.scratch_bytes;
  // A thread's first call is its largest. Multithreaded calls use the stream of thread 0.
  std::map<size_t, std::set<CallShape>> streams;
  size_t singleThreadedCalls = 0;
  for (const CallShape &call : calls)
    streams[call.usesAllThreads ? 0 : singleThreadedCalls++ % threads].insert(call);
  auto pageOf = [&](uint64_t bytes) { return bytes < pef::hugePageBytes ? 4096 : pageBytes; };
  uint64_t total = 0;
  for (const auto &[thread, own] : streams) {
    bool usesPool = std::ranges::any_of(own, &CallShape::usesAllThreads);
    total += touchedBytes(program, own, pageOf(program.arena_bytes)) + outputBytes(program, own) +
             pef::alignUp((usesPool ? threads : 1) * program.scratch_bytes,
                          pageOf(threads * program.scratch_bytes));
  }
  return total;
}

/// The bound of each row space in a compile with this token budget.
static std::vector<int64_t> boundsAt(const pef::ProgramT &program, int64_t tokenBudget) {
  // These must match the constants of the window-loss pass.
  constexpr int64_t minWindowRows = 512, maxWindows = 16;
  auto ownBudget = static_cast<int64_t>(limitsOf(program).rows);
  std::vector<int64_t> bounds;
  for (const auto &space : program.spaces) {
    using enum pef::InputSize;
    pef::InputSize input = pef::inputSizeOf(*space);
    bool growsWithLength = space->per_sequence && space->per_sequence->divisor() > 0;
    bool isFixed = (input == None && !growsWithLength) || input == Sequences ||
                   input == DecoderSteps || input == IsLastMicroBatch;
    int64_t window = std::max(minWindowRows, (tokenBudget + maxWindows - 1) / maxWindows);
    bounds.push_back(space->parent >= 0 ? std::min(window, tokenBudget)
                     : isFixed          ? space->bound
                                        : space->bound * tokenBudget / ownBudget);
  }
  return bounds;
}

/// The peak live bytes over all entry points, with every row space full.
static double liveBytesAt(const pef::ProgramT &program, size_t tokenBudget) {
  CallShape call{.rows = boundsAt(program, static_cast<int64_t>(tokenBudget))};
  double peak = 1;
  for (; call.entry < program.entry_points.size(); ++call.entry) {
    std::vector<double> changes(program.entry_points[call.entry]->launches.size() + 1);
    for (const auto &[index, lifetime] : lifetimesIn(program, call)) {
      double bytes = bytesInCall(program, *program.buffers[index], call);
      changes[lifetime.first] += bytes;
      changes[lifetime.second + 1] -= bytes;
    }
    std::partial_sum(changes.begin(), changes.end(), changes.begin());
    peak = std::max(peak, std::ranges::max(changes));
  }
  return peak;
}

uint64_t plannedArena(const pef::ProgramT &program, size_t tokenBudget) {
  // Scale by the fragmentation of the artifact's own memory plan.
  double overhead =
      static_cast<double>(program.arena_bytes) / liveBytesAt(program, limitsOf(program).rows);
  return std::llround(overhead * liveBytesAt(program, tokenBudget));
}

size_t largestCall(const pef::ProgramT &program, SampleShape sample, double availableBytes) {
  // The largest token budget that the compiler accepts.
  constexpr size_t maxTokens = 1 << 20;
  // Leave a margin, because fragmentation varies with the buffer sizes by a few percent of the
  // arena.
  availableBytes *= 0.96;
  size_t fitting = 0, failing = maxTokens / sample.tokens + 1;
  while (failing - fitting > 1) {
    size_t count = (fitting + failing) / 2;
    size_t budget = std::max<size_t>(count * sample.tokens, program.model->max_seq_length);
    (static_cast<double>(plannedArena(program, budget)) <= availableBytes ? fitting : failing) =
        count;
  }
  return fitting;
}

} // namespace kiln
