// Tracks which index values of a `linalg` body are contiguous across the lanes of a vector. A read
// at such an index is a vector load instead of a gather. Examples are `head * size + column`, and
// `column % channels` in the row `column / channels`.
#pragma once

#include "compiler/backend/loops/LoopBuilder.h"

namespace kiln::loops {

class Contiguity {
public:
  /// Without `lanes` the code is scalar, and no value is contiguous.
  Contiguity(LoopBuilder &builder, mlir::linalg::GenericOp op, const std::optional<Lanes> &lanes);

  /// Returns `width`, or half of it if that is needed to keep a remainder in `body` from wrapping
  /// around within a vector.
  static int64_t fitWidth(mlir::Block &body, int64_t width);

  /// Analyzes the body's next op, whose operands have these values. Returns its result as a scalar
  /// if that is the same in all lanes although an operand is not.
  std::optional<Expr> follow(mlir::Operation &step, llvm::ArrayRef<Expr> operands);

  /// If `index` is contiguous, returns the value of its first lane.
  std::optional<Expr> getFirst(mlir::Value index) const;

private:
  bool dividesBetweenVectors(mlir::Operation &division) const;

  const std::optional<Lanes> &lanes;
  uint64_t columnLoop;
  /// Whether each vector starts at a multiple of its width, which a matmul's blocks need not.
  bool isAligned;
  llvm::DenseMap<mlir::Value, Expr> firsts;
};

} // namespace kiln::loops
