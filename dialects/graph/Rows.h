// Tensor types whose first dimension is a row space.
#pragma once

#include "mlir/IR/BuiltinTypes.h"

namespace kiln::graph {

class RowsAttr;

/// The row space in a tensor's encoding, or null if its shape is static.
RowsAttr getRows(mlir::Type type);

/// `tensor<? x features... x element, rows>`
mlir::RankedTensorType getRowsType(RowsAttr rows, llvm::ArrayRef<int64_t> features,
                                   mlir::Type element);

/// Returns the same tensor type in another row space.
mlir::RankedTensorType withRows(mlir::Type type, RowsAttr rows);

/// Returns the same tensor type with another size in its last dimension.
mlir::RankedTensorType withColumns(mlir::Type type, int64_t columns);

/// Returns the fp32 type that is left when a dimension is reduced.
mlir::RankedTensorType getReducedType(mlir::RankedTensorType type, int64_t dimension);

/// The shape, with a dynamic dimension at its bound.
llvm::SmallVector<int64_t> getBoundShape(mlir::Type type);

/// Emits an error, which calls `value` by `role`, unless it has this row space and these features.
mlir::LogicalResult verifyRows(mlir::Operation *op, llvm::StringRef role, mlir::Value value,
                               RowsAttr rows, llvm::ArrayRef<int64_t> features);

} // namespace kiln::graph
