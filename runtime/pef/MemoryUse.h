// The memory that a run takes, as `memory_budget` counts it.
#pragma once

#include "runtime/pef/Program.h"

namespace kiln::pef {

/// The runtime's own code, the tokenizer, the inputs in flight and the rounding of huge pages.
constexpr uint64_t runtimeAllowance = 96 << 20;

inline uint64_t memoryUse(const ProgramT &program, uint64_t streams) {
  return runtimeAllowance + program.weights_bytes + program.state_bytes +
         streams * (program.arena_bytes + program.scratch_bytes);
}

} // namespace kiln::pef
