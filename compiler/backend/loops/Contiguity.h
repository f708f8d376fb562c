// Follows the column's index through a body's arithmetic, to find the reads of neighbouring
// elements, which need no gather: `head * size + column`, or `column % channels` of the row
// `column / channels`.
#pragma once

#include "compiler/backend/loops/LoopBuilder.h"

namespace kiln::loops {

class Contiguity {
public:
  /// Without `lanes` it finds nothing.
  Contiguity(LoopBuilder &builder, mlir::linalg::GenericOp op, const std::optional<Lanes> &lanes);

  /// `width`, or half of it if only such vectors lie between the multiples of a divisor in `body`.
  static int64_t fitWidth(mlir::Block &body, int64_t width);

  /// Takes the body's next op, whose operands have these values. Gives its result if that is the
  /// same in every lane although an operand is not.
  std::optional<Expr> follow(mlir::Operation &step, llvm::ArrayRef<Expr> operands);

  /// The first lane of a value of the body whose lanes count up from it.
  std::optional<Expr> getFirst(mlir::Value index) const;

private:
  bool dividesBetweenVectors(mlir::Operation &division) const;

  const std::optional<Lanes> &lanes;
  uint64_t columnLoop;
  /// Each vector starts at a multiple of its width. A matmul's blocks need not.
  bool isAligned;
  llvm::DenseMap<mlir::Value, Expr> firsts;
};

} // namespace kiln::loops
