// Turns `linalg.generic` bodies into vector code.
#pragma once

#include "compiler/backend/loops/LoopBuilder.h"

#include "mlir/Dialect/Linalg/IR/Linalg.h"

namespace kiln::loops {

/// Computes a kernel's tensors at one position: given row indices and, optionally, a vector of
/// columns. An elementwise op is computed from its operands when it is first needed, so a chain of
/// them stays in registers. Values that do not vary along the columns stay scalar.
class Evaluator {
public:
  Evaluator(LoopBuilder &builder, llvm::ArrayRef<Expr> rows)
      : b(builder), position(rows.begin(), rows.end()) {}

  /// Returns an evaluator for these columns of the same rows. It reuses the values computed so far.
  Evaluator at(const Lanes &columns) const;

  /// Sets the value at this position of a tensor that is not elementwise: a matmul or a reduction.
  void define(mlir::Value tensor, Expr value) { values.insert_or_assign(tensor, value); }
  Expr evaluate(mlir::Value tensor);

  /// Performs one step of a reduction: returns what its body yields when its output is `partial`.
  Expr advance(mlir::linalg::GenericOp reduction, Expr partial);

  /// Stores the tensors' values at this position to their buffers.
  void store(mlir::ValueRange tensors);

private:
  llvm::SmallVector<Expr> runBody(mlir::linalg::GenericOp op, std::optional<Expr> partial);
  Expr runOp(mlir::Operation &op, llvm::ArrayRef<Expr> operands);
  /// If `firstColumn` is given, the last index is contiguous and starts there.
  Expr read(mlir::Value tensor, llvm::ArrayRef<Expr> indices, std::optional<Expr> firstColumn = {});
  Expr getOffset(mlir::Value tensor, llvm::ArrayRef<Expr> indices);

  LoopBuilder &b;
  /// An index for each loop. With `lanes`, the last is the vector of columns.
  llvm::SmallVector<Expr> position;
  std::optional<Lanes> lanes;
  llvm::DenseMap<mlir::Value, Expr> values;
};

} // namespace kiln::loops
