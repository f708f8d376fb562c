// Lowers the ops that combine or rearrange the rows of a sequence.
#include "passes/kernel/Lowering.h"

using namespace mlir;

namespace kiln {

static Value lowerFirstRows(ImplicitLocOpBuilder &b, graph::FirstRowsOp op) {
  return mapElements(b, op.getType(), {}, [&](ArrayRef<Expr>) {
    return readElement(b, op.getSpans(), {getLoopIndex(b, 0), 0});
  });
}

/// Inside a formula: `value` if the row is not masked, and `otherwise` if it is.
template <typename Op>
static Expr unlessMasked(ImplicitLocOpBuilder &b, Op op, Expr row, Expr value, Expr otherwise) {
  return op.getMask() ? select(0 < readElement(b, op.getMask(), {row}), value, otherwise) : value;
}

/// For each element of `type`, reduces `term` over the rows of that element's sequence.
template <auto Reduce, typename Op>
static Value reduceOverSequences(ImplicitLocOpBuilder &b, Op op, RankedTensorType type,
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

/// For each sequence, what the sum of its rows is divided by.
template <typename Op>
static Value getDivisors(ImplicitLocOpBuilder &b, Op op) {
  RankedTensorType type =
      graph::getRowsType(graph::getRows(op.getSpans().getType()), {}, b.getF32Type());
  Value counts = reduceOverSequences<sumAlongRows>(b, op, type, 0, [](Expr) { return 1.0; });
  if (op.getFunction() == graph::Pooling::Mean)
    return counts;
  return mapElements(b, type, {counts}, [](ArrayRef<Expr> x) { return sqrt(x[0]); });
}

static Value lowerPool(ImplicitLocOpBuilder &b, graph::PoolOp op) {
  if (op.getFunction() == graph::Pooling::Max)
    return reduceOverSequences<maxAlongRows>(
        b, op, op.getType(), graph::ScoresOp::maskedScore,
        [&](Expr row) { return readElement(b, op.getInput(), {row, getLoopIndex(b, 1)}); });

  Value sums = sumOverSequences(b, op);
  return mapElements(b, op.getType(), {sums, getDivisors(b, op)},
                     [](ArrayRef<Expr> x) { return x[0] / x[1]; });
}

static Value lowerPoolGrad(ImplicitLocOpBuilder &b, graph::PoolGradOp op) {
  Value divisors = getDivisors(b, op);
  return mapElements(b, op.getType(), {op.getOwners()}, [&](ArrayRef<Expr> x) {
    Expr gradient = readElement(b, op.getGradient(), {x[0], getLoopIndex(b, 1)});
    Expr share = gradient / readElement(b, divisors, {x[0]});
    return unlessMasked(b, op, getLoopIndex(b, 0), share, 0.0);
  });
}

static Value lowerShift(ImplicitLocOpBuilder &b, graph::ShiftOp op) {
  return mapElements(b, op.getType(), {op.getOwners()}, [&](ArrayRef<Expr> x) {
    Expr row = getLoopIndex(b, 0), wanted = row + op.getOffset();
    Expr first = readSpan(b, op.getSpans(), x[0], /*end=*/false);
    Expr source = clamp(wanted, first, readSpan(b, op.getSpans(), x[0], /*end=*/true) - 1);
    Expr value = readElement(b, op.getInput(), {source, getLoopIndex(b, 1)});
    value = unlessMasked(b, op, source, select(equal(source, wanted), value, 0.0), 0.0);
    return unlessMasked(b, op, row, value, 0.0);
  });
}

static Value lowerScan(ImplicitLocOpBuilder &b, graph::ScanOp op) {
  RankedTensorType type = op.getType();
  Type loops = graph::getRowsType(graph::getRows(type),
                                  {type.getDimSize(1), static_cast<int64_t>(op.getLength())},
                                  b.getF32Type());
  return sumAlongRows(b, {loopsOver(b, loops), op.getOwners()}, [&](ArrayRef<Expr> x) {
    Expr row = getLoopIndex(b, 0);
    Expr first = op.getReverse() ? row : readSpan(b, op.getSpans(), x[1], /*end=*/false);
    Expr end = op.getReverse() ? readSpan(b, op.getSpans(), x[1], /*end=*/true) : row + 1;
    Expr wanted = first + getLoopIndex(b, 2), source = min(wanted, end - 1);
    Expr value = readElement(b, op.getInput(), {source, getLoopIndex(b, 1)});
    value = unlessMasked(b, op, source, select(wanted < end, value, 0.0), 0.0);
    return unlessMasked(b, op, row, value, 0.0);
  });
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

void addSequenceLowerings(RewritePatternSet &patterns) {
  addLowering(patterns, lowerFirstRows);
  addLowering(patterns, lowerPool);
  addLowering(patterns, lowerPoolGrad);
  addLowering(patterns, lowerShift);
  addLowering(patterns, lowerScan);
  addLowering(patterns, lowerBySequence);
  addLowering(patterns, lowerByToken);
}

} // namespace kiln
