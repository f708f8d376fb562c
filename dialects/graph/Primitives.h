// Builds the primitives, as decompositions, gradient rules and front ends write them.
#pragma once

#include "dialects/graph/Graph.h"

namespace kiln::graph {

/// A tensor of `type`, or else of the first input's type, whose elements are the formula's values.
mlir::Value map(mlir::ImplicitLocOpBuilder &builder, mlir::Type type, mlir::ValueRange inputs,
                Formula formula);
mlir::Value map(mlir::ImplicitLocOpBuilder &builder, mlir::ValueRange inputs, Formula formula);

/// The sum, the mean or the maximum of the formula along the last dimension of the first input.
mlir::Value sumLast(mlir::ImplicitLocOpBuilder &builder, mlir::ValueRange inputs,
                    Formula formula = itself);
mlir::Value meanLast(mlir::ImplicitLocOpBuilder &builder, mlir::ValueRange inputs,
                     Formula formula = itself);
mlir::Value maxLast(mlir::ImplicitLocOpBuilder &builder, mlir::ValueRange inputs,
                    Formula formula = itself);
/// Its sum along the first dimension.
mlir::Value sumFirst(mlir::ImplicitLocOpBuilder &builder, mlir::ValueRange inputs,
                     Formula formula = itself);
/// Its sum along the dimensions in which a tensor of `type` is broadcast to the first input.
mlir::Value sumTo(mlir::ImplicitLocOpBuilder &builder, mlir::Type type, mlir::ValueRange inputs,
                  Formula formula = itself);

/// Inside a formula, of which `element` is any value: the index in a dimension.
Expr getIndex(Expr element, int64_t dimension);

/// Inside a formula: an activation function's value.
Expr activate(Activation function, Expr x);

/// Gives each row these features, or a tensor without a row space this shape.
mlir::Value reshape(mlir::ImplicitLocOpBuilder &builder, mlir::Value input,
                    llvm::ArrayRef<int64_t> features);
/// Swaps the last two dimensions.
mlir::Value transpose(mlir::ImplicitLocOpBuilder &builder, mlir::Value input);
mlir::Value slice(mlir::ImplicitLocOpBuilder &builder, mlir::Value input, int64_t first,
                  int64_t columns);
mlir::Value concat(mlir::ImplicitLocOpBuilder &builder, mlir::ValueRange parts);

/// The size of the last dimension.
int64_t getColumns(mlir::Value tensor);

/// Applies a formula to the scores, which are the first input, and leaves masked scores as they
/// are.
mlir::Value modifyScores(mlir::ImplicitLocOpBuilder &builder, mlir::ValueRange inputs,
                         Formula formula);

/// Inside a formula: the index in `buckets`, an operand of `graph.relative`, of a distance.
Expr getBucketIndex(mlir::Value buckets, Expr distance);

} // namespace kiln::graph
