// The rules of the layer ops.
#include "dialects/graph/Backward.h"

using namespace mlir;

namespace kiln::graph {

LogicalResult GatherOp::verify() {
  return verifyRows(*this, "a result", getResult(), getRows(getIndices().getType()),
                    getTable().getType().getShape().drop_front());
}

MutableArrayRef<OpOperand> GatherOp::getNarrowableOperands() { return getTableMutable(); }

void GatherOp::differentiate(Backward &b) {
  b.addRows(getTable(), getIndices(), b.getGradient(), getPaddingRowAttr());
}

LogicalResult LinearOp::verify() {
  ArrayRef<int64_t> weight = getWeight().getType().getShape();
  if (int64_t size = getBias().getType().getDimSize(0); size != weight[0])
    return emitOpError() << "wants a bias of " << weight[0] << " elements but got " << size;
  RowsAttr rows = getRows(getInput().getType());
  return success(succeeded(verifyRows(*this, "an input", getInput(), rows, weight[1])) &&
                 succeeded(verifyRows(*this, "a result", getResult(), rows, weight[0])));
}

MutableArrayRef<OpOperand> LinearOp::getNarrowableOperands() {
  return (*this)->getOpOperands().take_front(2);
}

void LinearOp::differentiate(Backward &b) {
  Value gradient = b.getGradient();
  b.add(getBias(), SumRowsOp::create(b, getBias().getType(), gradient));
  b.add(getWeight(),
        MatmulOp::create(b, getWeight().getType(), gradient, getInput(), /*transposed=*/true));
  b.add(getInput(), MatmulOp::create(b, getInput().getType(), gradient, getWeight()));
}

void AddOp::differentiate(Backward &b) {
  b.add(getLhs(), b.getGradient());
  b.add(getRhs(), b.getGradient());
}

void ActivationOp::differentiate(Backward &b) {
  b.add(getInput(), ActivationGradOp::create(b, getFunction(), b.getGradient(), getInput()));
}

LogicalResult LayerNormOp::verify() {
  return verifyRows(*this, "an input", getInput(), getRows(getType()),
                    getWeight().getType().getShape());
}

void LayerNormOp::differentiate(Backward &b) {
  auto op = LayerNormGradOp::create(b, b.getGradient(), getInput(), getWeight(), getEpsilonAttr());
  b.add(getWeight(), op.getWeightGradient());
  b.add(getBias(), SumRowsOp::create(b, getBias().getType(), b.getGradient()));
  b.add(getInput(), op.getInputGradient());
}

void DropoutOp::differentiate(Backward &b) {
  b.add(getInput(), DropoutOp::create(b, b.getGradient(), getNoise(), getKey(), getRateAttr()));
}

} // namespace kiln::graph
