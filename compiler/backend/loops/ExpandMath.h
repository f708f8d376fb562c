// Replaces `math` ops with arithmetic, since generated code imports no library.
#pragma once

#include "mlir/IR/BuiltinOps.h"

namespace kiln::loops {

/// Leaves only ops that every target has an instruction for.
void expandMath(mlir::ModuleOp code);

} // namespace kiln::loops
