// Reads a sweep from iterator types and indexing maps.
#include "dialects/kernel/GenericAnalysis.h"

using namespace mlir;

namespace kiln::kernel {

Sweep getSweep(linalg::GenericOp op) {
  if (op.getNumReductionLoops() == 0)
    return Sweep::Elementwise;
  return op.getIteratorTypesArray().back() == utils::IteratorType::reduction ? Sweep::AlongRows
                                                                             : Sweep::DownColumns;
}

RankedTensorType getLoopType(linalg::GenericOp op) {
  auto operands = llvm::reverse(op->getOpOperands());
  auto whole = llvm::find_if(operands, [&](OpOperand &operand) {
    return op.getMatchingIndexingMap(&operand).isIdentity();
  });
  return cast<RankedTensorType>(whole->get().getType());
}

int64_t getRowRank(linalg::GenericOp op) {
  ArrayRef<int64_t> shape = getLoopType(op).getShape();
  bool hasColumns =
      getSweep(op) == Sweep::AlongRows || (!shape.empty() && ShapedType::isStatic(shape.back()));
  return shape.size() - hasColumns;
}

} // namespace kiln::kernel
