// Lowers the ops that depend on a rank's index in the mesh.
#include "dialects/kernel/Dropout.h"
#include "passes/kernel/Lowering.h"

using namespace mlir;

namespace kiln {

static Expr getIndex32(ImplicitLocOpBuilder &b, int64_t dimension) {
  return getLoopIndex(b, dimension).convert(b.getI32Type());
}

/// Inside a formula: converts the index of an element in a shard to its index in the whole tensor.
static Expr getGlobalIndex(ImplicitLocOpBuilder &b, RankedTensorType shard, int64_t dimension,
                           Value rank) {
  return getLoopIndex(b, dimension) +
         Expr(b, rank).convert(b.getIndexType()) * shard.getDimSize(dimension);
}

static Value lowerAllSlice(ImplicitLocOpBuilder &b, graph::AllSliceOp op) {
  int64_t split = op.getDimension(), extent = op.getInput().getType().getDimSize(split);
  return mapElements(b, op.getType(), {}, [&](ArrayRef<Expr>) {
    SmallVector<Expr> indices;
    for (int64_t dimension = 0; dimension < op.getType().getRank(); ++dimension)
      indices.push_back(getLoopIndex(b, dimension));
    Expr index = getGlobalIndex(b, op.getType(), split, op.getRank());
    indices[split] = min(index, extent - 1);
    return select(index < extent, readElement(b, op.getInput(), indices), 0.0);
  });
}

static Value lowerOnce(ImplicitLocOpBuilder &b, graph::OnceOp op) {
  return mapElements(b, op.getType(), {op.getInput()}, [&](ArrayRef<Expr> x) {
    return select(equal(Expr(b, op.getRank()), 0), x[0], 0.0);
  });
}

static Value lowerAdvanceRng(ImplicitLocOpBuilder &b, graph::AdvanceRngOp op) {
  return mapElements(b, op.getType(), {op.getRngKeys()}, [&](ArrayRef<Expr> x) {
    return kernel::advanceRng(x[0], {b, op.getKey()}, Expr(b, op.getRank()) * op.getCount());
  });
}

static Expr isWithin(Expr index, int64_t count) { return (-1 < index) & (index < count); }

static Value lowerGatherShard(ImplicitLocOpBuilder &b, graph::GatherShardOp op) {
  int64_t rows = op.getTable().getType().getDimSize(0);
  return mapElements(b, op.getType(), {op.getIndices()}, [&](ArrayRef<Expr> x) {
    Expr row = x[0] - Expr(b, op.getRank()) * rows;
    Expr nearest = readElement(b, op.getTable(), {clamp(row, 0, rows - 1), getLoopIndex(b, 1)});
    return select(isWithin(row, rows), nearest, 0.0);
  });
}

static Value lowerShardIndices(ImplicitLocOpBuilder &b, graph::ShardIndicesOp op) {
  return mapElements(b, op.getType(), {op.getIndices()}, [&](ArrayRef<Expr> x) {
    Expr row = x[0] - Expr(b, op.getRank()) * op.getCount();
    row = select(isWithin(row, op.getCount()), row, -1);
    return op.getSkipped() ? select(equal(x[0], *op.getSkipped()), -1, row) : row;
  });
}

/// Inside a formula over a shard of logits: selects by whether the class is the label, another real
/// class, or padding.
template <typename Op>
static Expr selectByClass(ImplicitLocOpBuilder &b, Op op, Expr label, Expr ifLabel, Expr ifOther,
                          Expr ifPadding) {
  Expr index = getIndex32(b, 1) + Expr(b, op.getRank()) * op.getLogits().getType().getDimSize(1);
  return select(equal(index, label), ifLabel, select(index < op.getClasses(), ifOther, ifPadding));
}

static Value lowerMergeClasses(ImplicitLocOpBuilder &b, graph::MergeClassesOp op) {
  auto other = [&](ArrayRef<Expr> x) {
    constexpr double hidden = graph::ScoresOp::maskedScore;
    return selectByClass(b, op, x[1], hidden, x[0], hidden);
  };
  Value logits = op.getLogits(), labels = op.getLabels();
  Value others = maxAlongRows(b, {logits, labels}, other);
  if (!op.getGreatest()) {
    Value total = sumAlongRows(b, {logits, labels, others},
                               [&](ArrayRef<Expr> x) { return exp(other(x) - x[2]); });
    others = mapElements(b, others.getType(), {others, total},
                         [](ArrayRef<Expr> x) { return x[0] + log(x[1]); });
  }
  Value labelLogit = sumAlongRows(b, {logits, labels}, [&](ArrayRef<Expr> x) {
    return selectByClass(b, op, x[1], x[0], 0.0, 0.0);
  });
  return mapElements(b, op.getType(), {labelLogit, others}, [&](ArrayRef<Expr> x) {
    Expr column = getIndex32(b, 1);
    return select(equal(column, 0), x[0],
                  select(equal(column, Expr(b, op.getRank()) + 1), x[1], 0.0));
  });
}

static Value lowerMergeClassesGrad(ImplicitLocOpBuilder &b, graph::MergeClassesGradOp op) {
  return mapElements(b, op.getType(), {op.getLogits(), op.getLabels()}, [&](ArrayRef<Expr> x) {
    Expr row = getLoopIndex(b, 0), own = Expr(b, op.getRank()) + 1;
    Expr weight = exp(x[0] - readElement(b, op.getMerged(), {row, own}));
    return selectByClass(b, op, x[1], readElement(b, op.getGradient(), {row, 0}),
                         readElement(b, op.getGradient(), {row, own}) * weight, 0.0);
  });
}

void addShardLowerings(RewritePatternSet &patterns) {
  addLowering(patterns, lowerAllSlice);
  addLowering(patterns, lowerOnce);
  addLowering(patterns, lowerAdvanceRng);
  addLowering(patterns, lowerGatherShard);
  addLowering(patterns, lowerShardIndices);
  addLowering(patterns, lowerMergeClasses);
  addLowering(patterns, lowerMergeClassesGrad);
}

} // namespace kiln
