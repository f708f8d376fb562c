// Verifiers, gradient rules and sharding rules of the elementwise op and the reduction.
#include "dialects/graph/Backward.h"
#include "dialects/graph/Primitives.h"
#include "dialects/graph/ScalarBody.h"

#include "mlir/IR/TypeUtilities.h"

using namespace mlir;

namespace kiln::graph {

/// The dimension of `loops` that an input's first dimension runs along.
static int64_t getFirstLoop(RankedTensorType input, RankedTensorType loops) {
  return getRows(input) ? 0 : loops.getRank() - input.getRank();
}

static LogicalResult verifyFormula(Operation *op, RankedTensorType loops) {
  SmallVector<Type> elements;
  for (Value operand : op->getOperands()) {
    auto input = cast<RankedTensorType>(operand.getType());
    if (input.getRank() > loops.getRank() || (getRows(input) && getRows(input) != getRows(loops)) ||
        input.getShape() != loops.getShape().slice(getFirstLoop(input, loops), input.getRank()))
      return op->emitOpError() << "cannot broadcast " << input << " to " << loops;
    elements.push_back(input.getElementType());
  }
  for (IndexOp index : op->getRegion(0).getOps<IndexOp>())
    if (std::cmp_greater_equal(index.getDimension(), loops.getRank()))
      return index.emitOpError() << "wants a dimension of " << loops;
  return verifyBody(op->getRegion(0), elements, getElementTypeOrSelf(op->getResult(0)));
}

static bool usesIndex(Operation *op, int64_t dimension) {
  return llvm::any_of(op->getRegion(0).getOps<IndexOp>(), [&](IndexOp index) {
    return std::cmp_equal(index.getDimension(), dimension);
  });
}

/// A factor for each static dimension of the loops, whose `result` is that dimension. Integers are
/// never sharded.
static SmallVector<Factor> getLoopFactors(Operation *op, RankedTensorType loops) {
  SmallVector<Factor> factors;
  for (int loop = getRows(loops) ? 1 : 0; loop < loops.getRank(); ++loop) {
    Factor factor{{}, loop, loops.getDimSize(loop)};
    bool canSplit = !usesIndex(op, loop) && getElementTypeOrSelf(op->getResult(0)).isF32();
    for (Value operand : op->getOperands()) {
      auto input = cast<RankedTensorType>(operand.getType());
      int dimension = loop - static_cast<int>(getFirstLoop(input, loops));
      bool runsAlong = dimension >= 0 && dimension < input.getRank();
      factor.operands.push_back(runsAlong ? dimension : Factor::whole);
      canSplit &= !runsAlong || input.getElementType().isF32();
    }
    if (canSplit)
      factors.push_back(factor);
  }
  return factors;
}

/// Adds the gradient of each input of a formula. `getGradient` gives the gradient of the formula's
/// value from that value and one element of each of `leading`, the first of which has the loops'
/// shape.
static void differentiateFormula(Backward &b, Operation *op, ValueRange leading,
                                 function_ref<Expr(Expr, ArrayRef<Expr>)> getGradient) {
  auto inputs = llvm::to_vector(llvm::concat<Value>(leading, ValueRange(op->getOperands())));
  for (OpOperand &input : op->getOpOperands()) {
    if (!getElementTypeOrSelf(input.get()).isF32())
      continue;
    b.add(input.get(), sumTo(b, input.get().getType(), inputs, [&](ArrayRef<Expr> x) {
            Evaluation formula(x[0].getBuilder(), op->getRegion(0).front(),
                               x.drop_front(leading.size()));
            return formula.getGradients(
                getGradient(formula.getResult(), x))[input.getOperandNumber()];
          }));
  }
}

LogicalResult ElementwiseOp::verifyRegions() { return verifyFormula(*this, getType()); }

bool ElementwiseOp::isRowWise() { return !usesIndex(*this, 0); }

OpFoldResult ElementwiseOp::fold(FoldAdaptor /*constants*/) {
  auto element = dyn_cast<BlockArgument>(getBody()->getTerminator()->getOperand(0));
  Value input = element ? getInputs()[element.getArgNumber()] : nullptr;
  return input && input.getType() == getType() ? input : nullptr;
}

void ElementwiseOp::differentiate(Backward &b) {
  differentiateFormula(b, *this, b.getGradient(), [](Expr, ArrayRef<Expr> x) { return x[0]; });
}

SmallVector<Factor> ElementwiseOp::getFactors() { return getLoopFactors(*this, getType()); }

LogicalResult ReduceOp::verifyRegions() {
  if (getInputs().empty())
    return emitOpError("wants an input");
  RankedTensorType loops = getLoopType();
  auto dimension = static_cast<int64_t>(getDimension());
  bool isLast = dimension > 0 && dimension == loops.getRank() - 1 && getRows(loops);
  bool isFirst = dimension == 0 && (loops.getRank() == 1 || loops.getRank() == 2) &&
                 getFunction() == Reduction::Sum;
  if ((!isLast && !isFirst) || getType() != getReducedType(loops, dimension))
    return emitOpError() << "cannot reduce " << loops << " along " << dimension << " to "
                         << getType();
  return verifyFormula(*this, loops);
}

bool ReduceOp::isRowWise() { return getDimension() != 0 && !usesIndex(*this, 0); }

void ReduceOp::differentiate(Backward &b) {
  if (getFunction() == Reduction::Sum)
    return differentiateFormula(b, *this, {getInputs()[0], b.getGradient()},
                                [](Expr, ArrayRef<Expr> x) { return x[1]; });
  SmallVector<Value> inputs(getInputs());
  inputs.push_back(getResult());
  Value ties = sumLast(b, inputs, [&](ArrayRef<Expr> x) {
    Expr value = Evaluation(x[0].getBuilder(), *getBody(), x.drop_back()).getResult();
    return select(equal(value, x.back()), 1.0, 0.0);
  });
  differentiateFormula(
      b, *this, {getInputs()[0], b.getGradient(), getResult(), ties},
      [](Expr value, ArrayRef<Expr> x) { return select(equal(value, x[2]), x[1] / x[3], 0.0); });
}

SmallVector<Factor> ReduceOp::getFactors() {
  SmallVector<Factor> factors = getLoopFactors(*this, getLoopType());
  auto reduced = static_cast<int>(getDimension());
  llvm::erase_if(factors, [&](const Factor &factor) {
    return factor.result == reduced && getFunction() != Reduction::Sum;
  });
  for (Factor &factor : factors)
    factor.result = factor.result == reduced ? Factor::summed
                                             : factor.result - (factor.result > reduced ? 1 : 0);
  return factors;
}

} // namespace kiln::graph
