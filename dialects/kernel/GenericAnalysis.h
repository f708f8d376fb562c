// Classifies `linalg.generic` ops: by how they iterate, which decides what may share their launch,
// and by whether a library or a hand-written kernel can do their work as its epilogue.
#pragma once

#include "dialects/kernel/Kernel.h"

#include "mlir/Dialect/Linalg/IR/Linalg.h"

namespace kiln::kernel {

/// Emits an error unless the back ends can compile the op. The rest of this file assumes that.
mlir::LogicalResult verifySupported(mlir::linalg::GenericOp op);

enum class IterationKind {
  /// Each element of the result depends only on the operands' elements at the same position.
  Elementwise,
  /// The last dimension is reduced.
  RowReduction,
  /// The first of two dimensions is reduced.
  ColumnReduction,
};

IterationKind getIterationKind(mlir::linalg::GenericOp op);

inline bool isColumnSum(mlir::linalg::GenericOp op) {
  return getIterationKind(op) == IterationKind::ColumnReduction;
}

/// A launch of rows can sum this many of their columns as it goes, since its threads keep the sums
/// in registers.
constexpr int64_t maxFusedSumColumns = 8192;

/// A tensor type whose shape and row space are those of the op's loops.
mlir::RankedTensorType getLoopType(mlir::linalg::GenericOp op);

/// Returns how many leading dimensions index the rows of a launch whose root is `op`. That is all
/// but the last, unless the last is itself a row space.
int64_t getRowRank(mlir::linalg::GenericOp op);

/// Marks a `linalg.generic` that is folded into the op that produces its first input.
constexpr llvm::StringLiteral foldedMark = "kernel.folded";
/// Marks a matmul whose fp32 operands may be rounded to TensorFloat-32.
constexpr llvm::StringLiteral tf32Mark = "kernel.tf32";
/// Marks an attention whose kernel quantizes its fp32 operands to int16.
constexpr llvm::StringLiteral int16Mark = "kernel.int16";
/// Marks an attention, or its gradient, that runs on the tensor cores of a GPU.
constexpr llvm::StringLiteral tensorCoresMark = "kernel.tensor_cores";

/// The activation function that the op applies, if it was lowered from a `graph.activation`.
std::optional<graph::Activation> getActivation(mlir::linalg::GenericOp op);
void setActivation(mlir::Operation *op, graph::Activation function);

/// The tensor that a result is stored as. If a rounding was folded into its op, that is the
/// rounding's result.
mlir::Value getStored(mlir::Value result);

/// Whether the op only adds its second input, a vector, to each row of its first.
bool addsBias(mlir::linalg::GenericOp op);
/// Whether the op only adds two tensors of its own shape.
bool addsTensors(mlir::linalg::GenericOp op);
/// Whether the op only adds its input to its output, in place.
bool accumulates(mlir::linalg::GenericOp op);
/// Whether the op only rounds its input to `element`.
bool roundsTo(mlir::linalg::GenericOp op, mlir::Type element);

} // namespace kiln::kernel
