// The losses as compositions of primitives, with their gradient rules and sharding rules.
#include "dialects/graph/Backward.h"
#include "dialects/graph/Primitives.h"

using namespace mlir;

namespace kiln::graph {

LogicalResult CrossEntropyOp::verify() {
  RankedTensorType logits = getLogits().getType();
  ArrayRef<int64_t> features = logits.getShape().drop_front().drop_back();
  if (Value classes = getClassWeights();
      classes && (!getOnValue() || !getOffValue() || logits.getRank() != 2 ||
                  getColumns(classes) != getColumns(getLogits())))
    return emitOpError("wants a weight for each column of the logits, on_value and off_value");
  return success(succeeded(verifyRows(*this, "labels", getLabels(), getRows(logits), features)) &&
                 succeeded(verifyRows(*this, "weights", getWeights(), getRows(logits), features)));
}

/// Returns each row's maximum logit, and its sum of exp(logit - maximum).
static std::pair<Value, Value> normalizeLogits(ImplicitLocOpBuilder &b, Value logits) {
  Value rowMax = maxLast(b, logits);
  return {rowMax, sumLast(b, {logits, rowMax}, [](ArrayRef<Expr> x) { return exp(x[0] - x[1]); })};
}

/// Inside a formula over the logits: whether this is the label's class.
static Expr isLabel(CrossEntropyOp op, Expr label) {
  return equal(getIndex(label, op.getLogits().getType().getRank() - 1), label);
}

/// Inside a formula over the logits: the target of this class, for smoothed labels.
static Expr getSmoothTarget(CrossEntropyOp op, Expr label, Expr classWeight) {
  return select(isLabel(op, label), classWeight * op.getOnValue()->convertToDouble(),
                classWeight * op.getOffValue()->convertToDouble());
}

SmallVector<Value> CrossEntropyOp::decompose(ImplicitLocOpBuilder &b) {
  auto [rowMax, total] = normalizeLogits(b, getLogits());
  Value labelLogit = sumLast(b, {getLogits(), getLabels()}, [&](ArrayRef<Expr> x) {
    return select(isLabel(*this, x[1]), x[0], 0.0);
  });
  Value losses;
  if (getClassWeights()) {
    Value logTotal = map(b, total, [](ArrayRef<Expr> x) { return log(x[0]); });
    losses =
        sumLast(b, {getLogits(), rowMax, logTotal, getLabels(), getClassWeights(), getWeights()},
                [&](ArrayRef<Expr> x) {
                  return x[5] * getSmoothTarget(*this, x[3], x[4]) * (x[1] - x[0] + x[2]);
                });
  } else {
    losses = map(b, {getWeights(), rowMax, labelLogit, total},
                 [](ArrayRef<Expr> x) { return x[0] * (x[1] - x[2] + log(x[3])); });
  }
  Value hits = map(b, {getWeights(), rowMax, labelLogit}, [](ArrayRef<Expr> x) {
    return select((0.0 < x[0]) & equal(x[1], x[2]), 1.0, 0.0);
  });
  return {sumTo(b, getLoss().getType(), losses), sumTo(b, getCorrect().getType(), hits)};
}

/// weight · (sum(targets) · softmax(logits) - targets), in one launch that recomputes the softmax.
/// Without smoothing, the targets are one-hot.
void CrossEntropyOp::differentiate(Backward &b) {
  auto [rowMax, total] = normalizeLogits(b, getLogits());
  if (Value classes = getClassWeights()) {
    Value mass = sumLast(b, {getLogits(), getLabels(), classes},
                         [&](ArrayRef<Expr> x) { return getSmoothTarget(*this, x[1], x[2]); });
    return b.add(getLogits(),
                 map(b, {getLogits(), rowMax, total, getLabels(), getWeights(), classes, mass},
                     [&](ArrayRef<Expr> x) {
                       Expr target = getSmoothTarget(*this, x[3], x[5]);
                       return (x[6] * exp(x[0] - x[1]) / x[2] - target) * x[4];
                     }));
  }
  b.add(getLogits(),
        map(b, {getLogits(), rowMax, total, getLabels(), getWeights()}, [&](ArrayRef<Expr> x) {
          Expr oneHot = select(isLabel(*this, x[3]), 1.0, 0.0);
          return (exp(x[0] - x[1]) / x[2] - oneHot) * x[4];
        }));
}

SmallVector<Factor> CrossEntropyOp::getFactors() {
  RankedTensorType logits = getLogits().getType();
  if (logits.getRank() != 2 || getClassWeights())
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

SmallVector<Value> PenaltyOp::decompose(ImplicitLocOpBuilder &b) {
  return {sumTo(b, getType(), getOperands(), [&](ArrayRef<Expr> x) {
    if (getFunction() == Penalty::Squared)
      return x[2] * (x[0] - x[1]) * (x[0] - x[1]);
    // In this form no exponential overflows.
    Expr softplus = max(x[0], 0.0) + log(1.0 + exp(min(x[0], 0.0 - x[0])));
    return x[2] * (softplus - x[0] * x[1]);
  })};
}

/// The derivative of the softplus above would be wrong at zero, where its two terms have kinks.
void PenaltyOp::differentiate(Backward &b) {
  b.add(getLogits(), map(b, getOperands(), [&](ArrayRef<Expr> x) {
          bool isSquared = getFunction() == Penalty::Squared;
          return x[2] * (isSquared ? 2.0 * (x[0] - x[1]) : sigmoid(x[0]) - x[1]);
        }));
}

void SeedOp::differentiate(Backward &b) { b.add(getValue(), getGradient()); }

void BySequenceOp::differentiate(Backward &b) {
  b.add(getInput(),
        ByTokenOp::create(b, getInput().getType(), b.getGradient(), getSpans(), getOwners()));
}

} // namespace kiln::graph
