// Verifiers and decompositions of the ops for images and audio.
#include "dialects/graph/Primitives.h"

using namespace mlir;

namespace kiln::graph {

SmallVector<Value> WhereOp::decompose(ImplicitLocOpBuilder &b) {
  return {map(b, getType(), getOperands(),
              [&](ArrayRef<Expr> x) { return select(equal(x[0], getIndex()), x[1], x[2]); })};
}

SmallVector<Value> AverageOp::decompose(ImplicitLocOpBuilder &b) {
  return {map(b, getOperands(), [](ArrayRef<Expr> x) { return (x[0] + x[1]) * 0.5; })};
}

LogicalResult ConvOp::verify() {
  int64_t inputs = getInput().getType().getDimSize(1), outputs = getType().getDimSize(1);
  auto groups = static_cast<int64_t>(getGroups());
  if (groups < 1 || inputs % groups != 0 || outputs % groups != 0)
    return emitOpError() << "cannot cut " << inputs << " and " << outputs << " channels into "
                         << groups << " groups";
  if (int64_t rows = outputs * inputs / groups; getWeight().getType().getDimSize(0) != rows)
    return emitOpError() << "wants a weight of " << rows << " rows but got "
                         << getWeight().getType();
  if (getPadding() > 0 && !getLength())
    return emitOpError("wants the input's length, to know where the padding starts");
  return success();
}

MutableArrayRef<OpOperand> ConvOp::getNarrowableOperands() {
  return (*this)->getOpOperands().take_front(2);
}

} // namespace kiln::graph
