// The element-wise steps that a matrix library or a hand-written kernel can do as it stores a
// result.
#pragma once

#include "dialects/kernel/Kernel.h"

#include "mlir/Dialect/Linalg/IR/Linalg.h"

namespace kiln::kernel {

/// On a `linalg.generic`: the op that makes its first input does its work too.
constexpr llvm::StringLiteral foldedMark = "kernel.folded";
/// On a matmul of fp32 operands: they may be rounded to TensorFloat-32.
constexpr llvm::StringLiteral tf32Mark = "kernel.tf32";

/// Whether the op only adds its second input, a vector, to each row of its first.
bool addsBias(mlir::linalg::GenericOp op);
/// Whether the op only adds its input to its output, in place.
bool accumulates(mlir::linalg::GenericOp op);
/// Whether the op only rounds its input to `element`.
bool roundsTo(mlir::linalg::GenericOp op, mlir::Type element);

} // namespace kiln::kernel
