// The order of the passes.
#pragma once

#include "compiler/decisions/Decisions.h"
#include "compiler/pipeline/Session.h"

namespace kiln {

/// Takes a model's graph, whose module has a target, to a plan with every offset assigned.
void lowerToPlan(Session &session, mlir::ModuleOp module, Phase phase,
                 const ProgramDecisions &decisions);

} // namespace kiln
