// Reads a sweep from iterator types and indexing maps.
#include "dialects/kernel/GenericAnalysis.h"
#include "mlir/Dialect/Arith/IR/Arith.h"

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

/// The body's only op, widenings apart, if it is an `Op` and the first input is read in place.
template <typename Op>
static Op getSoleStep(linalg::GenericOp op, int64_t inputs) {
  if (op.getNumDpsInputs() != inputs || op.getNumResults() != 1 || op.getNumReductionLoops() != 0 ||
      !op.getIndexingMapsArray().front().isIdentity())
    return nullptr;
  auto steps = llvm::make_filter_range(op.getBody()->without_terminator(),
                                       [](Operation &step) { return !isa<arith::ExtFOp>(step); });
  Operation *yielded = op.getBody()->getTerminator()->getOperand(0).getDefiningOp();
  return llvm::hasSingleElement(steps) ? dyn_cast_if_present<Op>(yielded) : nullptr;
}

static bool usesFirstTwoElements(linalg::GenericOp op) {
  return !op.getBody()->getArgument(0).use_empty() && !op.getBody()->getArgument(1).use_empty();
}

bool addsBias(linalg::GenericOp op) {
  AffineMap column = AffineMap::getMinorIdentityMap(2, 1, op.getContext());
  return getSoleStep<arith::AddFOp>(op, 2) && usesFirstTwoElements(op) &&
         op.getIndexingMapsArray()[1] == column;
}

bool accumulates(linalg::GenericOp op) {
  return getSoleStep<arith::AddFOp>(op, 1) && usesFirstTwoElements(op) &&
         !op.getOutputs()[0].getDefiningOp<InitOp>();
}

bool roundsTo(linalg::GenericOp op, Type element) {
  auto step = getSoleStep<arith::TruncFOp>(op, 1);
  return step && step.getType() == element;
}

} // namespace kiln::kernel
