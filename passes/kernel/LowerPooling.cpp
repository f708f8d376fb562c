// Lowers the pooling of a sequence's rows, and the normalization of the result.
#include "passes/kernel/Lowering.h"

using namespace mlir;

namespace kiln {

static Value lowerFirstRows(ImplicitLocOpBuilder &b, graph::FirstRowsOp op) {
  return mapElements(b, op.getType(), {}, [&](ArrayRef<Expr>) {
    return readElement(b, op.getSpans(), {getLoopIndex(b, 0), 0});
  });
}

/// Inside a formula: `value` if the row is not masked, and `otherwise` if it is.
static Expr unlessMasked(ImplicitLocOpBuilder &b, graph::PoolOp op, Expr row, Expr value,
                         Expr otherwise) {
  return op.getMask() ? select(0 < readElement(b, op.getMask(), {row}), value, otherwise) : value;
}

/// For each element of `type`, reduces `term` over the rows of that element's sequence.
template <auto Reduce>
static Value reduceOverSequences(ImplicitLocOpBuilder &b, graph::PoolOp op, RankedTensorType type,
                                 double neutral, function_ref<Expr(Expr row)> term) {
  SmallVector<int64_t> features(type.getShape().drop_front());
  features.push_back(op.getLength());
  Type loops = graph::getRowsType(graph::getRows(type), features, b.getF32Type());
  return Reduce(b, {loopsOver(b, loops)}, [&](ArrayRef<Expr>) {
    Expr sequence = getLoopIndex(b, 0);
    Expr end = readSpan(b, op.getSpans(), sequence, /*end=*/true);
    Expr first = readSpan(b, op.getSpans(), sequence, /*end=*/false);
    Expr position = first + getLoopIndex(b, type.getRank());
    Expr row = min(position, end - 1);
    return select(position < end, unlessMasked(b, op, row, term(row), neutral), neutral);
  });
}

/// A scatter reads each real row once, whereas a reduction would loop up to the maximum length.
static Value sumOverSequences(ImplicitLocOpBuilder &b, graph::PoolOp op) {
  Value rows = op.getInput();
  if (op.getMask())
    rows = mapElements(b, rows.getType(), {rows, op.getMask()},
                       [](ArrayRef<Expr> x) { return select(0 < x[1], x[0], 0.0); });
  Value zeros = mapElements(b, op.getType(), {}, [](ArrayRef<Expr>) { return 0.0; });
  return graph::ScatterAddOp::create(b, zeros, op.getOwners(), rows, /*skipped_row=*/nullptr);
}

static Value lowerPool(ImplicitLocOpBuilder &b, graph::PoolOp op) {
  if (op.getFunction() == graph::Pooling::Max)
    return reduceOverSequences<maxAlongRows>(
        b, op, op.getType(), graph::ScoresOp::maskedScore,
        [&](Expr row) { return readElement(b, op.getInput(), {row, getLoopIndex(b, 1)}); });

  Value sums = sumOverSequences(b, op);
  RankedTensorType perSequence =
      graph::getRowsType(graph::getRows(op.getType()), {}, b.getF32Type());
  Value counts = reduceOverSequences<sumAlongRows>(b, op, perSequence, 0, [](Expr) { return 1.0; });
  return mapElements(b, op.getType(), {sums, counts}, [&](ArrayRef<Expr> x) {
    return x[0] / (op.getFunction() == graph::Pooling::Mean ? x[1] : sqrt(x[1]));
  });
}

static Value lowerNormalize(ImplicitLocOpBuilder &b, graph::NormalizeOp op) {
  Value squares = sumAlongRows(b, {op.getInput()}, [](ArrayRef<Expr> x) { return x[0] * x[0]; });
  return mapElements(b, op.getType(), {op.getInput(), squares}, [&](ArrayRef<Expr> x) {
    return x[0] / max(sqrt(x[1]), op.getEpsilon().convertToDouble());
  });
}

void addPoolingLowerings(RewritePatternSet &patterns) {
  addLowering(patterns, lowerFirstRows);
  addLowering(patterns, lowerPool);
  addLowering(patterns, lowerNormalize);
}

} // namespace kiln
