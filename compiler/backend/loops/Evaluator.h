// Turns `linalg.generic` bodies into vector code.
#pragma once

#include "compiler/backend/loops/LoopBuilder.h"

#include "mlir/Dialect/Linalg/IR/Linalg.h"

namespace kiln::loops {

/// Computes a kernel's tensors at one place: given rows, and a vector of columns if there is one.
/// An element-wise op is computed from its operands when it is first asked for, so a chain of them
/// stays in registers. What does not vary along the columns stays scalar.
class Evaluator {
public:
  Evaluator(LoopBuilder &builder, llvm::ArrayRef<Expr> rows)
      : b(builder), position(rows.begin(), rows.end()) {}

  /// An evaluator for these columns of the same rows, which knows all that this one knows.
  Evaluator at(const Lanes &columns) const;

  /// Gives the value here of a tensor that is not element-wise: a product or a reduction.
  void define(mlir::Value tensor, Expr value) { values.insert_or_assign(tensor, value); }
  Expr evaluate(mlir::Value tensor);

  /// One step here of a reduction: what its body yields when its output holds `partial`.
  Expr advance(mlir::linalg::GenericOp reduction, Expr partial);

  /// Writes the tensors' values here to their memory.
  void store(mlir::ValueRange tensors);

private:
  llvm::SmallVector<Expr> runBody(mlir::linalg::GenericOp op, std::optional<Expr> partial);
  Expr runOp(mlir::Operation &op, llvm::ArrayRef<Expr> operands);
  /// `firstColumn` says that the last index counts up from it, lane by lane.
  Expr read(mlir::Value tensor, llvm::ArrayRef<Expr> indices, std::optional<Expr> firstColumn = {});
  Expr getOffset(mlir::Value tensor, llvm::ArrayRef<Expr> indices);

  LoopBuilder &b;
  /// An index for each loop. With `lanes`, the last is the vector of columns.
  llvm::SmallVector<Expr> position;
  std::optional<Lanes> lanes;
  llvm::DenseMap<mlir::Value, Expr> values;
};

} // namespace kiln::loops
