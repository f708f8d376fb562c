// The subset of `linalg.generic` that the back ends compile. They classify an op by a few of its
// features, so without this check they would compute something else for an op outside the subset.
#include "dialects/kernel/GenericAnalysis.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"

using namespace mlir;

namespace kiln::kernel {

static LogicalResult verifyBody(linalg::GenericOp op) {
  for (Operation &step : op.getBody()->without_terminator()) {
    if (!isa<arith::ArithDialect>(step.getDialect()) &&
        !isa<linalg::IndexOp, tensor::ExtractOp, LookUpOp, math::CosOp, math::ErfOp, math::ExpOp,
             math::FmaOp, math::LogOp, math::SinOp, math::SqrtOp>(step))
      return op.emitOpError() << "uses " << step.getName() << ", which no back end compiles";
    if (step.getNumResults() != 1)
      return op.emitOpError() << "uses " << step.getName() << ", which has several results";
    // All floats are fp32 in registers, so narrower ones can only be widened, or be the result of a
    // rounding.
    auto isOtherFloat = [](Type type) { return isa<FloatType>(type) && !type.isF32(); };
    Type result = step.getResult(0).getType();
    bool givesNarrow = isa<arith::TruncFOp, tensor::ExtractOp, arith::ConstantOp>(step) &&
                       (result.isBF16() || result.isF16());
    if ((isOtherFloat(result) && !givesNarrow) ||
        (!isa<arith::ExtFOp>(step) && llvm::any_of(step.getOperandTypes(), isOtherFloat)))
      return op.emitOpError() << "computes " << step.getName() << " in a float other than f32";
  }
  return success();
}

static LogicalResult verifyMaps(linalg::GenericOp op) {
  SmallVector<AffineMap> maps = op.getIndexingMapsArray();
  if (!llvm::all_of(maps, [](AffineMap map) { return map.isProjectedPermutation(); }))
    return op.emitOpError("has an indexing map that does not just select loops");
  if (llvm::none_of(maps, std::mem_fn(&AffineMap::isIdentity)))
    return op.emitOpError("has no operand with the shape of its loops");

  SmallVector<unsigned> reduced;
  op.getReductionDims(reduced);
  AffineMap kept = AffineMap::getMultiDimIdentityMap(op.getNumLoops(), op.getContext())
                       .dropResults(llvm::to_vector_of<int64_t>(reduced));
  for (OpOperand &output : op.getDpsInitsMutable())
    if (op.getMatchingIndexingMap(&output) != kept)
      return op.emitOpError("writes a result in another order than that of its loops");
  if (reduced.size() > 1 ||
      (reduced.size() == 1 && reduced[0] + 1 != op.getNumLoops() && op.getNumLoops() != 2))
    return op.emitOpError("reduces other loops than the last, or the first of two");
  return success();
}

/// Whether `result` is `partial + term`.
static bool isSumStep(Value result, Value partial) {
  auto sum = result.getDefiningOp<arith::AddFOp>();
  return sum && partial.hasOneUse() && *partial.user_begin() == sum;
}

/// Whether `result` is `partial < term ? term : partial`.
static bool isMaxStep(Value result, Value partial) {
  auto choice = result.getDefiningOp<arith::SelectOp>();
  auto less = choice ? choice.getCondition().getDefiningOp<arith::CmpFOp>() : nullptr;
  return less && less.getPredicate() == arith::CmpFPredicate::OLT && less.getLhs() == partial &&
         less.getRhs() == choice.getTrueValue() && choice.getFalseValue() == partial &&
         partial.hasNUses(2);
}

/// Each vector lane and each thread starts from the initial value, so a sum's must be zero.
static LogicalResult verifyReduction(linalg::GenericOp op) {
  auto init = op.getOutputs()[0].getDefiningOp<InitOp>();
  if (op.getNumResults() != 1 || !init || !init.getValue())
    return op.emitOpError("wants one reduction, which starts from a constant");
  Value result = op.getBody()->getTerminator()->getOperand(0);
  Value partial = op.getRegionOutputArgs()[0];
  if (isSumStep(result, partial) && init.getValue()->isZero())
    return success();
  if (isMaxStep(result, partial) && !isColumnSum(op))
    return success();
  return op.emitOpError("is neither a sum from zero nor the maximum of a row");
}

LogicalResult verifySupported(linalg::GenericOp op) {
  return success(succeeded(verifyMaps(op)) && succeeded(verifyBody(op)) &&
                 (op.getNumReductionLoops() == 0 || succeeded(verifyReduction(op))));
}

} // namespace kiln::kernel
