// Verifies, evaluates and differentiates a body of scalar ops, such as that of an elementwise op or
// of an attention.
#pragma once

#include "dialects/graph/Graph.h"

namespace kiln::graph {

/// Fills an empty region with a formula that takes these types and yields `result`.
void buildBody(mlir::Region &region, mlir::TypeRange arguments, mlir::Type result, Formula formula);

/// Emits an error unless the region has this signature, and a gradient rule for each op on floats.
mlir::LogicalResult verifyBody(mlir::Region &region, mlir::TypeRange arguments, mlir::Type result);

/// One evaluation of a body at a builder's insertion point. The arguments may be vectors.
class Evaluation {
public:
  Evaluation(mlir::ImplicitLocOpBuilder &builder, mlir::Block &body,
             llvm::ArrayRef<Expr> arguments);

  /// The value of an argument or an op of the body.
  Expr get(mlir::Value value) const { return values.at(value); }
  Expr getResult() const { return get(body.getTerminator()->getOperand(0)); }
  /// Propagates the gradient of the result back to each argument.
  llvm::SmallVector<Expr> getGradients(Expr gradient) const;

private:
  Expr getPartial(mlir::OpOperand &operand, Expr gradient) const;

  mlir::Block &body;
  llvm::DenseMap<mlir::Value, Expr> values;
};

/// Builds a scalar op again on other operands. If any is a vector, so is the result.
Expr applyScalarOp(mlir::ImplicitLocOpBuilder &builder, mlir::Operation &op,
                   llvm::ArrayRef<Expr> operands);

} // namespace kiln::graph
