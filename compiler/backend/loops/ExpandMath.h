// Replaces `math` ops with arithmetic, since generated code imports no library.
#pragma once

#include "dialects/graph/Expr.h"

#include "mlir/IR/BuiltinOps.h"

namespace kiln::loops {

/// Leaves only ops that every target has an instruction for.
void expandMath(mlir::ModuleOp code);

/// 2^x for x <= 0, which is exactly zero below -126.5. It takes two thirds of the multiplier's time
/// that `exp` does.
graph::Expr exp2OfNonPositive(graph::Expr x);

} // namespace kiln::loops
