// Builds `linalg.generic` ops from a formula for one element.
#pragma once

#include "dialects/graph/Expr.h"

#include "mlir/IR/BuiltinTypes.h"

namespace kiln {

using graph::Expr;
using graph::Formula;
using graph::itself;

/// A tensor that a formula reads. If its rank is lower than the number of loops, it is indexed by
/// the leading loops, or with `perColumn` by the trailing ones.
struct Access {
  template <std::convertible_to<mlir::Value> Tensor>
  Access(Tensor tensor) : tensor(tensor) {}

  mlir::Value tensor;
  bool isPerColumn = false;
};

Access perColumn(mlir::Value tensor);

/// A tensor of `type` whose elements are the formula's values. Floats are passed to it as fp32.
mlir::Value mapElements(mlir::ImplicitLocOpBuilder &builder, mlir::Type type,
                        llvm::ArrayRef<Access> inputs, Formula formula);

/// Takes the elements of the inputs, then those of the updated tensors, and returns the new values.
using Update = llvm::function_ref<llvm::SmallVector<Expr>(llvm::ArrayRef<Expr>)>;

/// Updates tensors of one shape in place, and returns their new values.
mlir::ValueRange updateElements(mlir::ImplicitLocOpBuilder &builder, llvm::ArrayRef<Access> inputs,
                                llvm::ArrayRef<Access> updated, Update update);

/// The sum or the maximum of the formula over the last dimension of the first input.
mlir::Value sumAlongRows(mlir::ImplicitLocOpBuilder &builder, llvm::ArrayRef<Access> inputs,
                         Formula formula);
mlir::Value maxAlongRows(mlir::ImplicitLocOpBuilder &builder, llvm::ArrayRef<Access> inputs,
                         Formula formula);

/// Returns a placeholder first input that defines a reduction's loops, for a formula that reads no
/// tensor of that shape. It takes no memory.
Access loopsOver(mlir::ImplicitLocOpBuilder &builder, mlir::Type type);

/// The formula's sum over the rows of the first input, a matrix.
mlir::Value sumDownColumns(mlir::ImplicitLocOpBuilder &builder, llvm::ArrayRef<Access> inputs,
                           Formula formula);

/// The sum of all elements, one dimension at a time from the last.
mlir::Value sumAll(mlir::ImplicitLocOpBuilder &builder, mlir::Value tensor);

/// Inside a formula: the element's index in a dimension.
Expr getLoopIndex(mlir::ImplicitLocOpBuilder &builder, int64_t dimension);

/// Inside a formula: any element of any tensor, with floats as fp32.
Expr readElement(mlir::ImplicitLocOpBuilder &builder, mlir::Value tensor,
                 llvm::ArrayRef<Expr> indices);

/// Inside a formula: the first row of a sequence, or one past its last.
Expr readSpan(mlir::ImplicitLocOpBuilder &builder, mlir::Value spans, Expr sequence, bool end);

} // namespace kiln
