// Dead code elimination for the ops that a rewrite leaves unused.
#pragma once

#include "mlir/IR/BuiltinOps.h"

namespace kiln {

/// Erases the ops of each entry point that nothing uses. Unlike canonicalization it neither moves
/// nor merges ops, which matters because their order is their schedule.
void eraseDeadOps(mlir::ModuleOp module);

} // namespace kiln
