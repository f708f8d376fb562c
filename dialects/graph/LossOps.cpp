// The rules of the loss ops.
#include "dialects/graph/Backward.h"

using namespace mlir;

namespace kiln::graph {

LogicalResult CrossEntropyOp::verify() {
  RankedTensorType logits = getLogits().getType();
  ArrayRef<int64_t> features = logits.getShape().drop_front().drop_back();
  return success(succeeded(verifyRows(*this, "labels", getLabels(), getRows(logits), features)) &&
                 succeeded(verifyRows(*this, "weights", getWeights(), getRows(logits), features)));
}

void CrossEntropyOp::differentiate(Backward &b) {
  b.add(getLogits(), CrossEntropyGradOp::create(b, getLogits(), getLabels(), getWeights()));
}

void PenaltyOp::differentiate(Backward &b) {
  b.add(getLogits(),
        PenaltyGradOp::create(b, getFunction(), getLogits(), getTargets(), getWeights()));
}

void BySequenceOp::differentiate(Backward &b) {
  b.add(getInput(),
        ByTokenOp::create(b, getInput().getType(), b.getGradient(), getSpans(), getOwners()));
}

} // namespace kiln::graph
