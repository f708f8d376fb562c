// The verifiers, gradient rule and sharding rule of the look-up of terms by distance.
#include "dialects/graph/Backward.h"
#include "dialects/graph/Primitives.h"

using namespace mlir;

namespace kiln::graph {

LogicalResult ReachedOp::verify() {
  auto table = getBuckets().getDefiningOp<ConstantOp>();
  if (table && !llvm::is_sorted(llvm::to_vector(table.getValue().getValues<int32_t>())))
    return emitOpError("wants buckets that never decrease");
  return verifyRows(*this, "result", getResult(), getRows(getPositions().getType()), 2);
}

LogicalResult RelativeOp::verify() {
  RowsAttr rows = getRows(getType());
  int64_t heads = getType().getDimSize(1), terms = getColumns(getInput());
  if (auto table = getBuckets().getDefiningOp<ConstantOp>())
    for (int32_t bucket : table.getValue().getValues<int32_t>())
      if (bucket < 0 || bucket >= terms)
        return emitOpError() << "has " << terms << " terms, and the bucket " << bucket;
  return success(succeeded(verifyRows(*this, "terms", getInput(), rows, {heads, terms})) &&
                 succeeded(verifyRows(*this, "distances", getDistances(), rows,
                                      {heads, getColumns(getResult())})));
}

void RelativeOp::differentiate(Backward &b) {
  b.add(getInput(), RelativeGradOp::create(b, getInput().getType(), b.getGradient(), getBuckets(),
                                           getDistances(), getSpans(), getOwners(), getOfKey()));
}

SmallVector<Factor> RelativeOp::getFactors() {
  return {{{1}, 1, getType().getDimSize(1), "heads"}};
}

/// Every head has the same distances, so a rank computes them for as many heads as it has.
SmallVector<Value> RelativeOp::partition(Partition &b) {
  Operation *distances = b.clone(*getDistances().getDefiningOp());
  distances->getResult(0).setType(b.getLocalType().clone(b.getI32Type()));
  auto local = cast<RelativeOp>(b.cloneLocally());
  local.getDistancesMutable().set(distances->getResult(0));
  return {local};
}

} // namespace kiln::graph
