// The rules of the layer ops.
#include "dialects/graph/Graph.h"

using namespace mlir;

namespace kiln::graph {

LogicalResult GatherOp::verify() {
  return verifyRows(*this, "a result", getResult(), getRows(getIndices().getType()),
                    getTable().getType().getDimSize(1));
}

MutableArrayRef<OpOperand> GatherOp::getNarrowableOperands() { return getTableMutable(); }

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

LogicalResult LayerNormOp::verify() {
  return verifyRows(*this, "an input", getInput(), getRows(getType()),
                    getWeight().getType().getShape());
}

} // namespace kiln::graph
