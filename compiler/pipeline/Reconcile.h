// Where the user's decisions meet the model and the target.
#pragma once

#include "compiler/pipeline/Target.h"

namespace kiln {

/// Throws for a stated decision that cannot be honoured, and settles each default that cannot take
/// effect. Afterwards every decision is what the passes will do.
void reconcileDecisions(Decisions &decisions, const Target &target, const Model &model);

/// The index of the layer that holds a module, or the number of layers if none does.
size_t findLayer(const ModelOutline &outline, llvm::StringRef path);

/// The form in which the passes read a site's decisions.
graph::DecisionsAttr toAttribute(mlir::MLIRContext *context, const OpDecisions &decisions,
                                 const ModelOutline &outline);
graph::MeshAttr toAttribute(mlir::MLIRContext *context, const ProgramDecisions &program);

} // namespace kiln
