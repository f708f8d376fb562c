// The mathematics of the bias that attention gets from the distance between two rows.
#include "passes/kernel/Lowering.h"

using namespace mlir;

namespace kiln {

static Value lowerDistanceBuckets(ImplicitLocOpBuilder &b, graph::DistanceBucketsOp op) {
  return mapElements(b, op.getType(), {op.getColumns(), op.getOwners()}, [&](ArrayRef<Expr> x) {
    Expr end = readSpan(b, op.getSpans(), x[1], /*end=*/true);
    Expr first = readSpan(b, op.getSpans(), x[1], /*end=*/false);
    Expr key = min(first + getLoopIndex(b, 1), end - 1);
    Expr offset = readElement(b, op.getColumns(), {key}) - x[0];
    Expr distance = max(offset, 0 - offset);
    Expr bucket = min(max(offset, 0), 1) * (op.getLimits().size() + 1);
    for (int32_t limit : op.getLimits())
      bucket = select(distance < limit, bucket, bucket + 1);
    return bucket;
  });
}

/// Inside a formula over three loops: the bucket at the first and the last.
static Expr readBucket(ImplicitLocOpBuilder &b, Value buckets) {
  return readElement(b, buckets, {getLoopIndex(b, 0), getLoopIndex(b, 2)});
}

static Value lowerBucketBias(ImplicitLocOpBuilder &b, graph::BucketBiasOp op) {
  return mapElements(b, op.getType(), {}, [&](ArrayRef<Expr>) {
    return readElement(b, op.getTable(), {readBucket(b, op.getBuckets()), getLoopIndex(b, 1)});
  });
}

/// Each row sums its keys for every element of the table, so no two tasks add to one sum.
static Value lowerBucketBiasGrad(ImplicitLocOpBuilder &b, graph::BucketBiasGradOp op) {
  RankedTensorType scores = op.getGradient().getType();
  int64_t heads = scores.getDimSize(1);
  Type loops =
      graph::getRowsType(graph::getRows(scores),
                         {op.getType().getNumElements(), scores.getDimSize(2)}, b.getF32Type());
  Value byRow = sumAlongRows(b, {loopsOver(b, loops)}, [&](ArrayRef<Expr>) {
    Expr element = getLoopIndex(b, 1);
    Expr bucket = (element / heads).convert(b.getI32Type());
    Expr term =
        readElement(b, op.getGradient(), {getLoopIndex(b, 0), element % heads, getLoopIndex(b, 2)});
    return select(equal(readBucket(b, op.getBuckets()), bucket), term, 0.0);
  });
  Value flat = sumDownColumns(b, {byRow}, itself);
  return mapElements(b, op.getType(), {}, [&](ArrayRef<Expr>) {
    Expr first = getLoopIndex(b, 0) * heads;
    return readElement(b, flat, {first + getLoopIndex(b, 1)});
  });
}

void addDistanceLowerings(RewritePatternSet &patterns) {
  addLowering(patterns, lowerDistanceBuckets);
  addLowering(patterns, lowerBucketBias);
  addLowering(patterns, lowerBucketBiasGrad);
}

} // namespace kiln
