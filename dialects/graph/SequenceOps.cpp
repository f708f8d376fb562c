// Verifiers, gradient rules and sharding rules of the primitives that combine a sequence's rows.
#include "dialects/graph/Backward.h"
#include "dialects/graph/Primitives.h"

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

/// Rows that tie for the maximum share its gradient. The mean of `hits` is their number over the
/// sequence's length, and the gradient of a mean divides by that length again.
void PoolOp::differentiate(Backward &b) {
  Type rows = getInput().getType();
  auto spread = [&](Pooling function, Value gradient) -> Value {
    return PoolGradOp::create(b, rows, function, gradient, getSpans(), getOwners(), getMask(),
                              getLength());
  };
  if (getFunction() != Pooling::Max)
    return b.add(getInput(), spread(getFunction(), b.getGradient()));

  Value greatest = GatherOp::create(b, rows, getResult(), getOwners(), /*padding_row=*/nullptr);
  Value hits = map(b, {getInput(), greatest},
                   [](ArrayRef<Expr> x) { return select(equal(x[0], x[1]), 1.0, 0.0); });
  Value fraction =
      create(b, getType(), Pooling::Mean, hits, getSpans(), getOwners(), getMask(), getLength());
  Value shares = map(b, {b.getGradient(), fraction}, [](ArrayRef<Expr> x) { return x[0] / x[1]; });
  b.add(getInput(), map(b, {hits, spread(Pooling::Mean, shares)},
                        [](ArrayRef<Expr> x) { return x[0] * x[1]; }));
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
