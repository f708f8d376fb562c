// Verifiers, gradient rules and sharding rules of the layer and pooling ops.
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

SmallVector<Factor> GatherOp::getFactors() {
  RankedTensorType table = getTable().getType();
  if (table.getRank() != 2 || !getType().getElementType().isF32())
    return {};
  if (getRows(table))
    return getElementwiseFactors(*this, 1);
  return {{{1}, 1, table.getDimSize(1), "features", Shard::Column},
          {{0}, Factor::summed, table.getDimSize(0), "rows", Shard::Row, /*mayPad=*/true}};
}

SmallVector<Value> GatherOp::partition(Partition &b) {
  if (b.getFactor().result != Factor::summed)
    return b.cloneLocally()->getResults();
  return {GatherShardOp::create(b, getType(), b.getLocal(getTableMutable()), getIndices(),
                                b.getRank(), getPaddingRowAttr())};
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

SmallVector<Factor> LinearOp::getFactors() {
  ArrayRef<int64_t> weight = getWeight().getType().getShape();
  return {{{Factor::whole, 0, 0}, 1, weight[0], "outputs", Shard::Column, /*mayPad=*/true},
          {{1, 1, Factor::summed}, Factor::summed, weight[1], "inputs", Shard::Row}};
}

SmallVector<Factor> AddOp::getFactors() { return getElementwiseFactors(*this, 2); }

void AddOp::differentiate(Backward &b) {
  b.add(getLhs(), b.getGradient());
  b.add(getRhs(), b.getGradient());
}

SmallVector<Factor> ActivationOp::getFactors() { return getElementwiseFactors(*this, 1); }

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

LogicalResult RotaryOp::verify() {
  int64_t half = getCosines().getType().getDimSize(1), width = getType().getDimSize(1);
  if (width % (2 * half) != 0 || std::cmp_greater(getHeads(), width / (2 * half)))
    return emitOpError() << "cannot rotate " << getHeads() << " heads of " << 2 * half
                         << " columns in " << getType();
  return verifyRows(*this, "angles", getCosines(), getRows(getType()), half);
}

/// A rotation's transpose is its inverse.
void RotaryOp::differentiate(Backward &b) {
  b.add(getInput(),
        RotaryOp::create(b, b.getGradient(), getCosines(), getSines(), getHeads(), !getInverse()));
}

SmallVector<Factor> DropoutOp::getFactors() { return getElementwiseFactors(*this, 1); }

SmallVector<Value> DropoutOp::partition(Partition &b) {
  int64_t elements = ShapedType::getNumElements(b.getLocalType().getShape().drop_front());
  Value rngKeys = getShardRngKeys(b, getRngKeys(), getKey(), elements);
  auto local = cast<DropoutOp>(b.cloneLocally());
  local.getRngKeysMutable().set(rngKeys);
  return {local};
}

void DropoutOp::differentiate(Backward &b) {
  b.add(getInput(), DropoutOp::create(b, b.getGradient(), getRngKeys(), getKey(), getRateAttr()));
}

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

} // namespace kiln::graph
