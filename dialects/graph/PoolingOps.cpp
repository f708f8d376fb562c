// The rules of the pooling ops.
#include "dialects/graph/Graph.h"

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

} // namespace kiln::graph
