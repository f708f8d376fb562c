// Starts the ranks of a job on this machine.
#pragma once

#include "runtime/base/Error.h"

#include <span>
#include <string>

namespace kiln {

/// Runs this program with `arguments` on `ranks` ranks, through Open MPI's `mpirun`, and returns
/// the job's status. Interrupts go to rank 0, and no rank outlives this process.
ExitStatus launchRanks(int ranks, std::span<const std::string> arguments);

} // namespace kiln
