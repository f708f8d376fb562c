// Verifiers, gradient rules and sharding rules of the layers, apart from activations and norms.
#include "dialects/graph/Backward.h"
#include "dialects/graph/Primitives.h"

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
  b.add(getBias(), sumFirst(b, gradient));
  b.add(getWeight(),
        MatmulOp::create(b, getWeight().getType(), gradient, getInput(), /*transposed=*/true));
  b.add(getInput(), MatmulOp::create(b, getInput().getType(), gradient, getWeight()));
}

SmallVector<Factor> LinearOp::getFactors() {
  ArrayRef<int64_t> weight = getWeight().getType().getShape();
  return {{{Factor::whole, 0, 0}, 1, weight[0], "outputs", Shard::Column, /*mayPad=*/true},
          {{1, 1, Factor::summed}, Factor::summed, weight[1], "inputs", Shard::Row}};
}

SmallVector<Value> AddOp::decompose(ImplicitLocOpBuilder &b) {
  return {map(b, getOperands(), [](ArrayRef<Expr> x) { return x[0] + x[1]; })};
}

SmallVector<Factor> AddOp::getFactors() { return getElementwiseFactors(*this, 2); }

void AddOp::differentiate(Backward &b) {
  b.add(getLhs(), b.getGradient());
  b.add(getRhs(), b.getGradient());
}

LogicalResult RotaryOp::verify() {
  int64_t half = getCosines().getType().getDimSize(1), width = getType().getDimSize(1);
  if (width % (2 * half) != 0 || std::cmp_greater(getHeads(), width / (2 * half)))
    return emitOpError() << "cannot rotate " << getHeads() << " heads of " << 2 * half
                         << " columns in " << getType();
  return verifyRows(*this, "angles", getCosines(), getRows(getType()), half);
}

SmallVector<Value> RotaryOp::decompose(ImplicitLocOpBuilder &b) {
  int64_t half = getColumns(getCosines()), count = getHeads(), width = 2 * half * count;
  // With the heads last, the angles broadcast over them.
  Value heads = reshape(b, slice(b, getInput(), 0, width), {count, 2 * half});
  Value first = transpose(b, slice(b, heads, 0, half));
  Value second = transpose(b, slice(b, heads, half, half));
  auto rotate = [&](Value own, Value partner, double sign) {
    return transpose(b, map(b, {own, partner, getCosines(), getSines()}, [&](ArrayRef<Expr> x) {
                       return x[0] * x[2] + x[1] * x[3] * (getInverse() ? -sign : sign);
                     }));
  };
  Value rotated =
      reshape(b, concat(b, {rotate(first, second, -1), rotate(second, first, 1)}), width);
  int64_t rest = getColumns(getInput()) - width;
  return {rest == 0 ? rotated : concat(b, {rotated, slice(b, getInput(), width, rest)})};
}

/// Shards of stacked projections would differ in how many of their heads are rotated.
SmallVector<Factor> RotaryOp::getFactors() {
  int64_t count = getHeads();
  if (2 * getColumns(getCosines()) * count != getColumns(getInput()))
    return {};
  return {{{1}, 1, count, "heads"}};
}

SmallVector<Value> RotaryOp::partition(Partition &b) {
  auto local = cast<RotaryOp>(b.cloneLocally());
  local.setHeads(getHeads() / b.getRanks());
  return {local};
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

SmallVector<Value> DetachOp::decompose(ImplicitLocOpBuilder &b) {
  return {map(b, getInput(), itself)};
}

void DetachOp::differentiate(Backward & /*b*/) {}

} // namespace kiln::graph
