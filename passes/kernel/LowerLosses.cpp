// Lowers the losses and their gradients.
#include "passes/kernel/Lowering.h"

using namespace mlir;

namespace kiln {

/// Returns each row's maximum logit, and its sum of exp(logit - maximum).
static std::pair<Value, Value> normalizeLogits(ImplicitLocOpBuilder &b, Value logits) {
  Value rowMax = maxAlongRows(b, {logits}, itself);
  return {rowMax,
          sumAlongRows(b, {logits, rowMax}, [](ArrayRef<Expr> x) { return exp(x[0] - x[1]); })};
}

/// Inside a formula over the logits: whether this is the label's class.
static Expr isLabel(ImplicitLocOpBuilder &b, RankedTensorType logits, Expr label) {
  return equal(getLoopIndex(b, logits.getRank() - 1).convert(b.getI32Type()), label);
}

static SmallVector<Value> lowerCrossEntropy(ImplicitLocOpBuilder &b, graph::CrossEntropyOp op) {
  auto [rowMax, total] = normalizeLogits(b, op.getLogits());
  Value labelLogit = sumAlongRows(b, {op.getLogits(), op.getLabels()}, [&](ArrayRef<Expr> x) {
    return select(isLabel(b, op.getLogits().getType(), x[1]), x[0], 0.0);
  });
  Value losses = mapElements(b, rowMax.getType(), {op.getWeights(), rowMax, labelLogit, total},
                             [](ArrayRef<Expr> x) { return x[0] * (x[1] - x[2] + log(x[3])); });
  Value hits =
      mapElements(b, rowMax.getType(), {op.getWeights(), rowMax, labelLogit}, [](ArrayRef<Expr> x) {
        return select((0.0 < x[0]) & equal(x[1], x[2]), 1.0, 0.0);
      });
  return {sumAll(b, losses), sumAll(b, hits)};
}

static Value lowerCrossEntropyGrad(ImplicitLocOpBuilder &b, graph::CrossEntropyGradOp op) {
  auto [rowMax, total] = normalizeLogits(b, op.getLogits());
  return mapElements(b, op.getType(),
                     {op.getLogits(), rowMax, total, op.getLabels(), op.getWeights()},
                     [&](ArrayRef<Expr> x) {
                       Expr oneHot = select(isLabel(b, op.getType(), x[3]), 1.0, 0.0);
                       return (exp(x[0] - x[1]) / x[2] - oneHot) * x[4];
                     });
}

static Value lowerPenalty(ImplicitLocOpBuilder &b, graph::PenaltyOp op) {
  auto getCost = [&](ArrayRef<Expr> x) {
    if (op.getFunction() == graph::Penalty::Squared)
      return x[2] * (x[0] - x[1]) * (x[0] - x[1]);
    // In this form no exponential overflows.
    Expr softplus = max(x[0], 0.0) + log(1.0 + exp(min(x[0], 0.0 - x[0])));
    return x[2] * (softplus - x[0] * x[1]);
  };
  return sumAll(b, sumAlongRows(b, {op.getLogits(), op.getTargets(), op.getWeights()}, getCost));
}

static Value lowerPenaltyGrad(ImplicitLocOpBuilder &b, graph::PenaltyGradOp op) {
  auto getDerivative = [&](ArrayRef<Expr> x) {
    bool isSquared = op.getFunction() == graph::Penalty::Squared;
    return x[2] * (isSquared ? 2.0 * (x[0] - x[1]) : sigmoid(x[0]) - x[1]);
  };
  return mapElements(b, op.getType(), {op.getLogits(), op.getTargets(), op.getWeights()},
                     getDerivative);
}

static Value lowerBySequence(ImplicitLocOpBuilder &b, graph::BySequenceOp op) {
  return mapElements(b, op.getType(), {}, [&](ArrayRef<Expr>) {
    Expr sequence = getLoopIndex(b, 0);
    Expr end = readSpan(b, op.getSpans(), sequence, /*end=*/true);
    Expr row = readSpan(b, op.getSpans(), sequence, /*end=*/false) + getLoopIndex(b, 2);
    Expr isReal = row < end;
    row = min(row, end - 1);
    if (op.getMask())
      isReal = isReal & (0 < readElement(b, op.getMask(), {row}));
    return select(isReal, readElement(b, op.getInput(), {row, getLoopIndex(b, 1)}),
                  graph::ScoresOp::maskedScore);
  });
}

static Value lowerByToken(ImplicitLocOpBuilder &b, graph::ByTokenOp op) {
  return mapElements(b, op.getType(), {op.getOwners()}, [&](ArrayRef<Expr> x) {
    Expr first = readSpan(b, op.getSpans(), x[0], /*end=*/false);
    Expr position = getLoopIndex(b, 0) - first;
    return readElement(b, op.getInput(), {x[0], getLoopIndex(b, 1), position});
  });
}

void addLossLowerings(RewritePatternSet &patterns) {
  addLowering(patterns, lowerCrossEntropy);
  addLowering(patterns, lowerCrossEntropyGrad);
  addLowering(patterns, lowerPenalty);
  addLowering(patterns, lowerPenaltyGrad);
  addLowering(patterns, lowerBySequence);
  addLowering(patterns, lowerByToken);
}

} // namespace kiln
