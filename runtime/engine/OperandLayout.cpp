// Derives the strides of an operand's axes.
#include "runtime/engine/OperandLayout.h"

namespace kiln {

OperandLayout::OperandLayout(const pef::OperandT &operand, pef::BatchSize size)
    : length(pef::findAxis(operand, pef::AxisKind::Length)) {
  size_t stride = 1;
  for (size_t i = operand.axes.size(); i-- > 0;) {
    const pef::Axis &axis = operand.axes[i];
    size_t extent = pef::extentOf(axis, size);
    if (axis.kind() == pef::AxisKind::Batch)
      batchStride = stride;
    else if (axis.kind() == pef::AxisKind::Length)
      lengthStride = stride;
    else if (stride == runSize)
      runSize *= extent;
    else if (extent > 1)
      outerAxes.emplace_back(extent, stride);
    rowWidth *= axis.kind() == pef::AxisKind::Static ? extent : 1;
    stride *= extent;
  }
  isContiguous = outerAxes.empty() && (!length || lengthStride == rowWidth);
}

} // namespace kiln
