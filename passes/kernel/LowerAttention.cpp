// Lowers attention to a KV cache, and the relative position bias of attention.
#include "passes/kernel/Lowering.h"

using namespace mlir;

namespace kiln {
namespace {

/// Each query has its own keys, so there is no matmul to share among them. The time is that of
/// reading the cache once, row by row.
class CachedAttentionBuilder {
public:
  /// The number of keys whose values one unrolled formula sums. A second formula adds these blocks,
  /// which keeps the code of both small.
  static constexpr int64_t blockKeys = 32;

  CachedAttentionBuilder(ImplicitLocOpBuilder &builder, graph::CachedAttentionOp op)
      : b(builder), op(op), heads(op.getHeads()),
        blocks(llvm::divideCeil(heads.getLength(), blockKeys)) {}

  /// Returns the score of each query, head and key. The dot products are computed key by key, in
  /// the order in which the cache is stored.
  Value computeScores() {
    int64_t keys = blocks * blockKeys;
    Type loops = withFeatures({keys, heads.getCount(), heads.getSize()});
    Value dots = sumAlongRows(b, {loopsOver(b, loops)}, [&](ArrayRef<Expr>) {
      Expr column = getLoopIndex(b, 2) * heads.getSize() + getLoopIndex(b, 3);
      auto [first, end] = readCacheSpan();
      Expr key = readElement(b, op.getKeys(), {min(first + getLoopIndex(b, 1), end - 1), column});
      return key * readElement(b, op.getQuery(), {getLoopIndex(b, 0), column});
    });
    return mapElements(b, withFeatures({heads.getCount(), keys}), {}, [&](ArrayRef<Expr>) {
      auto [first, end] = readCacheSpan();
      Expr dot = readElement(b, dots, {getLoopIndex(b, 0), getLoopIndex(b, 2), getLoopIndex(b, 1)});
      return select(first + getLoopIndex(b, 2) < end, dot * op.getScale().convertToDouble(),
                    graph::ScoresOp::maskedScore);
    });
  }

  Value multiplyByValues(Value weights, Value totals) {
    Value parts = mapElements(b, withFeatures({blocks, heads.getWidth()}), {}, [&](ArrayRef<Expr>) {
      Expr query = getLoopIndex(b, 0), column = getLoopIndex(b, 2);
      Expr head = column / heads.getSize(), start = getLoopIndex(b, 1) * blockKeys, sum = 0.0;
      auto [first, end] = readCacheSpan();
      for (int64_t offset = 0; offset < blockKeys; ++offset) {
        Expr key = start + offset;
        Expr value = readElement(b, op.getValues(), {min(first + key, end - 1), column});
        sum = fma(value, readElement(b, weights, {query, head, key}), sum);
      }
      return sum;
    });
    return mapElements(b, op.getType(), {}, [&](ArrayRef<Expr>) {
      Expr query = getLoopIndex(b, 0), column = getLoopIndex(b, 1), sum = 0.0;
      for (int64_t block = 0; block < blocks; ++block)
        sum = sum + readElement(b, parts, {query, block, column});
      return sum / readElement(b, totals, {query, column / heads.getSize()});
    });
  }

private:
  Type withFeatures(ArrayRef<int64_t> features) {
    return graph::getRowsType(graph::getRows(op.getType()), features, b.getF32Type());
  }

  /// Inside a formula: the first row of the cache that the query attends to, and one past the last.
  std::pair<Expr, Expr> readCacheSpan() {
    Expr query = getLoopIndex(b, 0);
    Expr first = readSpan(b, op.getSpans(), query, /*end=*/false);
    return {first, max(readSpan(b, op.getSpans(), query, /*end=*/true), first + 1)};
  }

  ImplicitLocOpBuilder &b;
  graph::CachedAttentionOp op;
  graph::HeadsAttr heads;
  int64_t blocks;
};

} // namespace

static Value lowerCachedAttention(ImplicitLocOpBuilder &b, graph::CachedAttentionOp op) {
  CachedAttentionBuilder attention(b, op);
  Value scores = attention.computeScores();
  Value rowMax = maxAlongRows(b, {scores}, itself);
  Value weights = mapElements(b, scores.getType(), {scores, rowMax},
                              [](ArrayRef<Expr> x) { return exp(x[0] - x[1]); });
  return attention.multiplyByValues(weights, sumAlongRows(b, {weights}, itself));
}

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

/// Inside a formula with three loops: the bucket at the indices of the first and the last loop.
static Expr readBucket(ImplicitLocOpBuilder &b, Value buckets) {
  return readElement(b, buckets, {getLoopIndex(b, 0), getLoopIndex(b, 2)});
}

static Value lowerBucketBias(ImplicitLocOpBuilder &b, graph::BucketBiasOp op) {
  return mapElements(b, op.getType(), {}, [&](ArrayRef<Expr>) {
    return readElement(b, op.getTable(), {readBucket(b, op.getBuckets()), getLoopIndex(b, 1)});
  });
}

/// Each row first sums its own keys for every element of the table, and the rows are then summed.
/// So no two tasks add to the same element.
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

void addAttentionLowerings(RewritePatternSet &patterns) {
  addLowering(patterns, lowerCachedAttention);
  addLowering(patterns, lowerDistanceBuckets);
  addLowering(patterns, lowerBucketBias);
  addLowering(patterns, lowerBucketBiasGrad);
}

} // namespace kiln
