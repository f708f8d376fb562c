// Removes what a rewrite left unused.
#pragma once

#include "mlir/IR/BuiltinOps.h"

namespace kiln {

/// Erases the ops of each entry point that nothing uses. Unlike canonicalisation it moves and
/// merges nothing, so the order of ops stays the order in which they run.
void eraseDeadOps(mlir::ModuleOp module);

} // namespace kiln
