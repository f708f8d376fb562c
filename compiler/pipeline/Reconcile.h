// Where the user's decisions meet the model and the target.
#pragma once

#include "compiler/backend/cpu/Target.h"
#include "compiler/decisions/Decisions.h"

namespace kiln {

/// Throws for a stated decision that cannot be honoured, and settles each default that cannot take
/// effect. Afterwards every decision is what the passes will do.
void reconcileDecisions(Decisions &decisions, const cpu::Target &target, int64_t maxSeqLength);

/// The form in which the passes read a site's decisions.
graph::DecisionsAttr toAttribute(mlir::MLIRContext *context, const OpDecisions &decisions);

} // namespace kiln
