// Verifiers and gradient rules of the ops for images and audio.
#include "dialects/graph/Backward.h"

using namespace mlir;

namespace kiln::graph {

void WhereOp::differentiate(Backward &b) {
  Value zeros = ZerosOp::create(b, getType());
  b.add(getChosen(), WhereOp::create(b, getIndices(), getIndexAttr(), b.getGradient(), zeros));
  b.add(getOther(), WhereOp::create(b, getIndices(), getIndexAttr(), zeros, b.getGradient()));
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

LogicalResult CachedAttentionOp::verify() {
  int64_t width = getHeads().getWidth();
  if (getKeys().getType().getDimSize(1) != width)
    return emitOpError() << "wants a cache of " << width << " columns but got "
                         << getKeys().getType();
  RowsAttr rows = getRows(getType());
  return success(succeeded(verifyRows(*this, "a query", getQuery(), rows, width)) &&
                 succeeded(verifyRows(*this, "spans", getSpans(), rows, 2)));
}

} // namespace kiln::graph
