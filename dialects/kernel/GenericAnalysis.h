// How a `linalg.generic` moves through its tensors, which decides what may share its launch.
#pragma once

#include "dialects/kernel/Kernel.h"

#include "mlir/Dialect/Linalg/IR/Linalg.h"

namespace kiln::kernel {

enum class IterationKind {
  /// Each result element comes from the operands' elements at the same place.
  Elementwise,
  /// The last dimension is reduced.
  RowReduction,
  /// The first of two dimensions is reduced.
  ColumnReduction,
};

IterationKind getIterationKind(mlir::linalg::GenericOp op);

/// A tensor type whose shape and row space are those of the op's loops.
mlir::RankedTensorType getLoopType(mlir::linalg::GenericOp op);

/// How many leading dimensions number the rows of a launch whose root is `op`: all but the last,
/// unless the last is itself a row space.
int64_t getRowRank(mlir::linalg::GenericOp op);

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
