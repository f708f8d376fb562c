// Verifiers, gradient rules and sharding rules of the primitives that combine a sequence's rows.
#include "dialects/graph/Backward.h"

using namespace mlir;

namespace kiln::graph {

LogicalResult FirstRowsOp::verify() {
  return verifyRows(*this, "a result", getResult(), getRows(getSpans().getType()), {});
}

LogicalResult PoolOp::verify() {
  RankedTensorType input = getInput().getType();
  return success(succeeded(verifyRows(*this, "owners", getOwners(), getRows(input), {})) &&
                 succeeded(verifyRows(*this, "a result", getResult(), getRows(getSpans().getType()),
                                      input.getDimSize(1))));
}

void PoolOp::differentiate(Backward &b) {
  b.add(getInput(), PoolGradOp::create(b, getInput().getType(), getFunction(), b.getGradient(),
                                       getSpans(), getOwners(), getMask(), getLength()));
}

LogicalResult PoolGradOp::verify() {
  return getFunction() == Pooling::Max ? emitOpError("has no rule for the maximum") : success();
}

void ShiftOp::differentiate(Backward &b) {
  b.add(getInput(),
        ShiftOp::create(b, b.getGradient(), getSpans(), getOwners(), getMask(), -getOffset()));
}

SmallVector<Factor> ShiftOp::getFactors() { return getElementwiseFactors(*this, 1); }

void ScanOp::differentiate(Backward &b) {
  b.add(getInput(), ScanOp::create(b, b.getGradient(), getSpans(), getOwners(), getMask(),
                                   getLength(), !getReverse()));
}

SmallVector<Factor> ScanOp::getFactors() { return getElementwiseFactors(*this, 1); }

} // namespace kiln::graph
