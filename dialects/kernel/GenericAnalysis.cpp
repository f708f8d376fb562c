// Everything here is derived from an op's iterator types, indexing maps and body.
#include "dialects/kernel/GenericAnalysis.h"
#include "mlir/Dialect/Arith/IR/Arith.h"

using namespace mlir;

namespace kiln::kernel {

IterationKind getIterationKind(linalg::GenericOp op) {
  if (op.getNumReductionLoops() == 0)
    return IterationKind::Elementwise;
  return op.getIteratorTypesArray().back() == utils::IteratorType::reduction
             ? IterationKind::RowReduction
             : IterationKind::ColumnReduction;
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
  bool hasColumns = getIterationKind(op) == IterationKind::RowReduction ||
                    (!shape.empty() && ShapedType::isStatic(shape.back()));
  return shape.size() - hasColumns;
}

static constexpr StringLiteral activationName = "kernel.activation";

std::optional<graph::Activation> getActivation(linalg::GenericOp op) {
  auto name = op->getAttrOfType<StringAttr>(activationName);
  return name ? graph::symbolizeActivation(name) : std::nullopt;
}

void setActivation(Operation *op, graph::Activation function) {
  op->setAttr(activationName, StringAttr::get(op->getContext(), stringifyActivation(function)));
}

Value getStored(Value result) {
  bool isFolded = result.hasOneUse() && result.user_begin()->hasAttr(foldedMark);
  return isFolded ? result.user_begin()->getResult(0) : result;
}

/// Returns the body's only op apart from float extensions, provided that it is an `Op` and that the
/// first input has the identity map.
template <typename Op>
static Op getOnlyOp(linalg::GenericOp op, int64_t inputs) {
  if (op.getNumDpsInputs() != inputs || op.getNumResults() != 1 || op.getNumReductionLoops() != 0 ||
      !op.getIndexingMapsArray().front().isIdentity())
    return nullptr;
  auto ops = llvm::make_filter_range(op.getBody()->without_terminator(),
                                     [](Operation &inner) { return !isa<arith::ExtFOp>(inner); });
  Operation *yielded = op.getBody()->getTerminator()->getOperand(0).getDefiningOp();
  return llvm::hasSingleElement(ops) ? dyn_cast_if_present<Op>(yielded) : nullptr;
}

static bool usesFirstTwoElements(linalg::GenericOp op) {
  return !op.getBody()->getArgument(0).use_empty() && !op.getBody()->getArgument(1).use_empty();
}

bool addsBias(linalg::GenericOp op) {
  AffineMap column = AffineMap::getMinorIdentityMap(2, 1, op.getContext());
  return getOnlyOp<arith::AddFOp>(op, 2) && usesFirstTwoElements(op) &&
         op.getIndexingMapsArray()[1] == column;
}

bool addsTensors(linalg::GenericOp op) {
  return getOnlyOp<arith::AddFOp>(op, 2) && usesFirstTwoElements(op) &&
         op.getIndexingMapsArray()[1].isIdentity();
}

bool accumulates(linalg::GenericOp op) {
  return getOnlyOp<arith::AddFOp>(op, 1) && usesFirstTwoElements(op) &&
         !op.getOutputs()[0].getDefiningOp<InitOp>();
}

bool roundsTo(linalg::GenericOp op, Type element) {
  auto inner = getOnlyOp<arith::TruncFOp>(op, 1);
  return inner && inner.getType() == element;
}

} // namespace kiln::kernel
