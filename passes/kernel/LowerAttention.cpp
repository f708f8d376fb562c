// Lowers attention to a KV cache, and the relative position terms of an unfused attention.
#include "dialects/graph/Primitives.h"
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

  CachedAttentionBuilder(ImplicitLocOpBuilder &builder, graph::AttentionOp op)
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
      Expr key = readElement(b, op.getProjections()[1],
                             {min(first + getLoopIndex(b, 1), end - 1), column});
      return key * readElement(b, op.getProjections()[0], {getLoopIndex(b, 0), column});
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
        Expr value = readElement(b, op.getProjections()[2], {min(first + key, end - 1), column});
        sum = fma(value, readElement(b, weights, {query, head, key}), sum);
      }
      return sum;
    });
    return mapElements(b, op.getResult().getType(), {}, [&](ArrayRef<Expr>) {
      Expr query = getLoopIndex(b, 0), column = getLoopIndex(b, 1), sum = 0.0;
      for (int64_t block = 0; block < blocks; ++block)
        sum = sum + readElement(b, parts, {query, block, column});
      return sum / readElement(b, totals, {query, column / heads.getSize()});
    });
  }

private:
  Type withFeatures(ArrayRef<int64_t> features) {
    return graph::getRowsType(graph::getRows(op.getResult().getType()), features, b.getF32Type());
  }

  /// Inside a formula: the first row of the cache that the query attends to, and one past the last.
  std::pair<Expr, Expr> readCacheSpan() {
    Expr query = getLoopIndex(b, 0);
    Expr first = readSpan(b, op.getSpans(), query, /*end=*/false);
    return {first, max(readSpan(b, op.getSpans(), query, /*end=*/true), first + 1)};
  }

  ImplicitLocOpBuilder &b;
  graph::AttentionOp op;
  graph::HeadsAttr heads;
  int64_t blocks;
};

} // namespace

static Value attendToCache(ImplicitLocOpBuilder &b, graph::AttentionOp op) {
  CachedAttentionBuilder attention(b, op);
  Value scores = attention.computeScores();
  Value rowMax = maxAlongRows(b, {scores}, itself);
  Value weights = mapElements(b, scores.getType(), {scores, rowMax},
                              [](ArrayRef<Expr> x) { return exp(x[0] - x[1]); });
  return attention.multiplyByValues(weights, sumAlongRows(b, {weights}, itself));
}

/// Every other attention has kernels of its own.
static LogicalResult lowerCachedAttention(graph::AttentionOp op, PatternRewriter &rewriter) {
  if (!op.readsCache())
    return failure();
  expand(rewriter, op, [&](ImplicitLocOpBuilder &b) { return SmallVector{attendToCache(b, op)}; });
  return success();
}

namespace {

/// Inside a formula over scores: the other row of the sequence, which the last loop counts.
struct OtherRow {
  OtherRow(ImplicitLocOpBuilder &b, Value spans, Expr sequence)
      : first(readSpan(b, spans, sequence, /*end=*/false)),
        end(readSpan(b, spans, sequence, /*end=*/true)), wanted(first + getLoopIndex(b, 2)) {}

  Expr exists() const { return wanted < end; }
  Expr get() const { return min(wanted, end - 1); }

  Expr first, end, wanted;
};

} // namespace

static Value lowerDistances(ImplicitLocOpBuilder &b, graph::DistancesOp op) {
  return mapElements(b, op.getType(), {op.getPositions(), op.getOwners()}, [&](ArrayRef<Expr> x) {
    return x[0] - readElement(b, op.getPositions(), {OtherRow(b, op.getSpans(), x[1]).get()});
  });
}

static Expr readBucket(ImplicitLocOpBuilder &b, Value buckets, Expr distance) {
  return readElement(b, buckets, {graph::getBucketIndex(buckets, distance)});
}

/// A query is least distant from the last key of its sequence, and a key from the first query.
static Value lowerReached(ImplicitLocOpBuilder &b, graph::ReachedOp op) {
  return mapElements(b, op.getType(), {op.getPositions(), op.getOwners()}, [&](ArrayRef<Expr> x) {
    Expr first =
        readElement(b, op.getPositions(), {readSpan(b, op.getSpans(), x[1], /*end=*/false)});
    Expr last =
        readElement(b, op.getPositions(), {readSpan(b, op.getSpans(), x[1], /*end=*/true) - 1});
    Expr least = op.getOfKey() ? first - x[0] : x[0] - last;
    return select(equal(getLoopIndex(b, 1), 0), readBucket(b, op.getBuckets(), least),
                  readBucket(b, op.getBuckets(), least + (last - first)) + 1);
  });
}

static Value lowerRelative(ImplicitLocOpBuilder &b, graph::RelativeOp op) {
  return mapElements(b, op.getType(), {op.getDistances(), op.getOwners()}, [&](ArrayRef<Expr> x) {
    Expr row = op.getOfKey() ? OtherRow(b, op.getSpans(), x[1]).get() : getLoopIndex(b, 0);
    return readElement(b, op.getInput(),
                       {row, getLoopIndex(b, 1), readBucket(b, op.getBuckets(), x[0])});
  });
}

/// Each term searches its row's scores for those of its bucket, so no two tasks add to one element.
/// For the terms of keys, the scores are transposed first.
static Value lowerRelativeGrad(ImplicitLocOpBuilder &b, graph::RelativeGradOp op) {
  Value gradient = op.getInput();
  RankedTensorType scores = op.getInput().getType();
  if (op.getOfKey())
    gradient = mapElements(b, scores, {op.getOwners()}, [&](ArrayRef<Expr> x) {
      OtherRow query(b, op.getSpans(), x[0]);
      Expr key = getLoopIndex(b, 0) - query.first;
      return select(query.exists(),
                    readElement(b, op.getInput(), {query.get(), getLoopIndex(b, 1), key}), 0.0);
    });
  Value buckets =
      mapElements(b, op.getDistances().getType(), {op.getDistances()}, [&](ArrayRef<Expr> x) {
        return readBucket(b, op.getBuckets(), op.getOfKey() ? 0 - x[0] : x[0]);
      });
  Type loops = graph::getRowsType(
      graph::getRows(scores),
      {scores.getDimSize(1), op.getType().getDimSize(2), scores.getDimSize(2)}, b.getF32Type());
  return sumAlongRows(b, {loopsOver(b, loops)}, [&](ArrayRef<Expr>) {
    std::array score{getLoopIndex(b, 0), getLoopIndex(b, 1), getLoopIndex(b, 3)};
    Expr isOwn = equal(readElement(b, buckets, score), getLoopIndex(b, 2).convert(b.getI32Type()));
    return select(isOwn, readElement(b, gradient, score), 0.0);
  });
}

void addAttentionLowerings(RewritePatternSet &patterns) {
  patterns.add(lowerCachedAttention);
  addLowering(patterns, lowerDistances);
  addLowering(patterns, lowerReached);
  addLowering(patterns, lowerRelative);
  addLowering(patterns, lowerRelativeGrad);
}

} // namespace kiln
