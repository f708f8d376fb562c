// Copies a plan into the artifact's tables.
#pragma once

#include "compiler/frontend/GraphBuilder.h"

namespace kiln {

/// The row spaces, buffers, kernels, entry points, parameters and caches. Kernels have no address
/// yet.
pef::ProgramT tabulatePlan(mlir::ModuleOp plan, const GraphInterface &interface);

} // namespace kiln
