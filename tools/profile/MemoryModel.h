// What a program's plan says of the memory that a step takes.
#pragma once

#include "tools/profile/LaunchCost.h"
#include "tools/profile/Workload.h"

namespace kiln {

/// In bytes.
struct MemoryBreakdown {
  uint64_t weights = 0, gradients = 0, optimizer = 0;
  /// A decoder's keys and values.
  uint64_t caches = 0;
  uint64_t activations = 0;
  /// The program's own code and tables, the tokenizer, and the samples.
  uint64_t runtime = 0;

  uint64_t total() const {
    return weights + gradients + optimizer + caches + activations + runtime;
  }
};

/// The parts that do not depend on the batch.
MemoryBreakdown persistentMemory(const pef::ProgramT &program);

/// The arenas, scratch memory and outputs that these calls make resident on a CPU. Training
/// takes its whole arena at the start, and inference takes pages as it touches them.
uint64_t residentActivations(const pef::ProgramT &program, std::span<const CallShape> calls,
                             size_t threads, uint64_t pageBytes);

/// The arena that a compile with this token budget would plan. It serves every entry point, and so
/// may be set by one that a step never calls, such as the `forward` that gives all logits.
uint64_t plannedArena(const pef::ProgramT &program, size_t tokenBudget);

/// The most such samples whose tokens make a budget for which `plannedArena` stays within
/// `availableBytes`.
size_t largestCall(const pef::ProgramT &program, SampleShape sample, double availableBytes);

} // namespace kiln
