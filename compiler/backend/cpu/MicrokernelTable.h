// Every register tile, and which of them a processor gets.
#pragma once

#include "compiler/backend/cpu/Target.h"

namespace kiln::cpu {

/// The widest set that a target with this architecture and these features can execute, with its
/// fastest tile for each element.
MicrokernelSet chooseMicrokernels(const Target &target);

} // namespace kiln::cpu
