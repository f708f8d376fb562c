// The order of the passes.
#pragma once

#include "compiler/pipeline/Target.h"

namespace kiln {

/// Takes a model's graph to a plan with every offset assigned.
void lowerToPlan(Session &session, mlir::ModuleOp module, const Target &target, Phase phase,
                 const ProgramDecisions &decisions);

} // namespace kiln
