// Predicts the memory use of a step from a program's memory plan.
#pragma once

#include "tools/profile/LaunchCost.h"
#include "tools/profile/Workload.h"

namespace kiln {

/// All sizes are in bytes.
struct MemoryBreakdown {
  uint64_t weights = 0, gradients = 0, optimizer = 0;
  /// A decoder's KV caches.
  uint64_t caches = 0;
  uint64_t activations = 0;
  /// The process's own code and tables, the tokenizer, and the input samples.
  uint64_t runtime = 0;

  uint64_t total() const {
    return weights + gradients + optimizer + caches + activations + runtime;
  }
};

/// The parts that do not depend on the batch.
MemoryBreakdown persistentMemory(const pef::ProgramT &program);

/// The arena, scratch and output memory that these calls make resident on a CPU. Training commits
/// its whole arena at the start, while inference commits pages as it touches them.
uint64_t residentActivations(const pef::ProgramT &program, std::span<const CallShape> calls,
                             size_t threads, uint64_t pageBytes);

/// Estimates the arena size of a compile with `tokenBudget`. All entry points share the arena, so
/// its size may be set by one that a step never calls, such as a `forward` that returns all logits.
uint64_t plannedArena(const pef::ProgramT &program, size_t tokenBudget);

/// The largest number of copies of `sample` in one call for which `plannedArena` fits in
/// `availableBytes`.
size_t largestCall(const pef::ProgramT &program, SampleShape sample, double availableBytes);

} // namespace kiln
