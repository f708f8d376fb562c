// Starts the ranks of a job on this machine.
#pragma once

#include "runtime/base/Error.h"

#include <span>
#include <string>

namespace kiln {

/// Runs this program with `arguments` on `ranks` ranks through `mpirun`, and returns the job's exit
/// status. Interrupts are forwarded to rank 0, and no rank outlives this process.
ExitStatus launchRanks(int ranks, std::span<const std::string> arguments);

} // namespace kiln
