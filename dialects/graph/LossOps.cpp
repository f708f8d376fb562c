// Verifiers, gradient rules and sharding rules of the loss ops.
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

SmallVector<Factor> CrossEntropyOp::getFactors() {
  RankedTensorType logits = getLogits().getType();
  if (logits.getRank() != 2)
    return {};
  return {{{1}, Factor::whole, logits.getDimSize(1), "classes", std::nullopt, /*mayPad=*/true}};
}

SmallVector<Value> CrossEntropyOp::partition(Partition &b) {
  Value shard = b.getLocal(getLogitsMutable());
  Type merged = getRowsType(getRows(shard.getType()), 1 + b.getRanks(), b.getF32Type());
  Value firstColumn = ZerosOp::create(b, getLabels().getType());
  auto scoreMerged = [&](bool greatest) {
    Value term = MergeClassesOp::create(b, merged, shard, getLabels(), b.getRank(),
                                        b.getFactor().count, greatest);
    return create(b, AllReduceOp::sum(b, term), firstColumn, getWeights());
  };
  return {scoreMerged(/*greatest=*/false).getLoss(), scoreMerged(/*greatest=*/true).getCorrect()};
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
