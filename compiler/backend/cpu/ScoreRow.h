// The work of fused attention between its GEMMs, on one query's scores.
#pragma once

#include "compiler/backend/cpu/HeadTask.h"
#include "compiler/backend/loops/ExpandMath.h"
#include "dialects/graph/Primitives.h"
#include "dialects/graph/ScalarBody.h"
#include "dialects/kernel/Dropout.h"

#include <numbers>

namespace kiln::cpu {

/// The factor of a stored score inside the softmax. A `score_mod` has already applied the scale.
template <typename Op>
double getSoftmaxScale(Op op) {
  return op.modifiesScores() ? 1 : op.getScale().convertToDouble();
}

/// The maximum of a query's scores, and the sum of the weights, which are relative to it.
struct SoftmaxSums {
  Expr max, total;
};

/// One query's row of a strip of scores, whose columns are the keys `columns`. `Op` is the
/// attention or its gradient.
template <typename Op>
class ScoreRow {
public:
  ScoreRow(KernelBuilder &builder, const HeadTask &task, Op op, Expr row, Range columns)
      : b(builder), task(task), op(op), row(row), columns(columns),
        end(roundUp(columns.count, b.getVectorWidth())),
        rngKeys(op.getRngKeys() ? b.load(task.getRowValues(op.getRngKeys()) + row) : 0) {}

  /// Scales the row of Q·Kᵀ, and applies the op's `score_mod`.
  void modify(Pointer scores) {
    prefetchTerms();
    b.forEachVector(0, columns.count, [&](const Lanes &keys) {
      b.store(scores, getWhole(keys), evaluate(scores, keys, getBuckets(keys)).getResult());
    });
  }

  /// Turns Q·Kᵀ into unnormalized softmax weights, and returns their sum before dropout. A masked
  /// key gets exactly zero, so padding changes no bit of the result.
  SoftmaxSums exponentiate(Pointer scores, Pointer weights, std::optional<Expr> earlierMax = {}) {
    // Masked loads and stores are slow, so both passes over the row use whole vectors. Without a
    // key mask or a window, only the last vector can contain masked keys.
    int64_t width = b.getVectorWidth();
    graph::HeadsAttr heads = op.getHeads();
    bool isRagged = heads.getCausal() || heads.getWindow();
    Expr visible = columns.count;
    if (isRagged)
      visible = graph::clamp(task.getEndOfKeys(row + 1) - columns.first, 0, columns.count);
    auto getScore = [&](const Lanes &keys) {
      Expr score = b.load(scores, getWhole(keys));
      if (!keys.mask && !op.getMask() && !heads.getWindow())
        return score;
      return task.maskKeys(score, row, b.getLanes(columns.first + keys.first, width), op.getMask());
    };
    Expr rowMax =
        b.reduce(visible, {.isSum = false, .neutral = graph::ScoresOp::maskedScore},
                 [&](const Lanes &keys, Expr partial) { return max(partial, getScore(keys)); });
    if (earlierMax)
      rowMax = max(rowMax, *earlierMax);
    Expr total = b.reduce(visible, {}, [&](const Lanes &keys, Expr partial) {
      Expr weight = loops::exp2OfNonPositive((getScore(keys) - rowMax) *
                                             (getSoftmaxScale(op) * std::numbers::log2e));
      Expr kept = weight * getDropoutFactor(keys);
      b.store(weights, getWhole(keys), b.round(kept, weights.element));
      return partial + weight;
    });
    if (isRagged)
      b.forEachVector(roundUp(visible, width), end,
                      [&](const Lanes &keys) { b.store(weights, keys, 0.0); });
    return {rowMax, total};
  }

  /// On entry, `scores` holds the row of Q·Kᵀ and `dP` the gradient of the weights after dropout.
  /// On return, `scores` holds those weights and `dP` the gradient of the scaled scores, dS.
  /// `delta` is the sum of their products over all the query's keys.
  void differentiate(Pointer scores, Pointer dP, Expr logSumExp, Expr delta) {
    graph::HeadsAttr heads = op.getHeads();
    prefetchTerms();
    std::optional<TermGradients> terms;
    if (op.getBuckets())
      terms = {allocateRow(b.getI32Type()), allocateRow(b.getF32Type()),
               allocateRow(b.getF32Type())};
    b.forEachVector(0, columns.count, [&](const Lanes &keys) {
      Lanes whole = getWhole(keys);
      Expr buckets = getBuckets(keys);
      std::optional<graph::Evaluation> formula;
      if (op.modifiesScores())
        formula.emplace(evaluate(scores, keys, buckets));
      Expr score = formula ? formula->getResult() : b.load(scores, whole);
      Expr weight = exp(fma(score, getSoftmaxScale(op), 0.0 - logSumExp));
      if (keys.mask || op.getMask() || heads.getCausal() || heads.getWindow())
        weight = task.maskKeys(weight, row, b.getLanes(columns.first + keys.first, keys.width),
                               op.getMask(), /*replacement=*/0);
      Expr factor = getDropoutFactor(keys);
      Expr dS = weight * (b.load(dP, whole) * factor - delta);
      b.store(scores, whole, weight * factor);
      if (!formula)
        return b.store(dP, whole, dS);
      llvm::SmallVector<Expr> gradients = formula->getGradients(dS);
      b.store(dP, whole, gradients[Op::Score]);
      if (!terms)
        return;
      b.store(terms->buckets, whole, buckets);
      b.store(terms->ofQuery, whole, gradients[Op::QueryTerm]);
      b.store(terms->ofKeys, whole, gradients[Op::KeyTerm]);
    });
    if (terms)
      scatter(*terms);
  }

private:
  /// For each key, its bucket and the gradients of the two terms that its score has read.
  struct TermGradients {
    Pointer buckets, ofQuery, ofKeys;
  };

  Pointer allocateRow(mlir::Type element) {
    return b.allocate(element, task.getBlocking().keys + b.getVectorWidth());
  }

  Lanes getWhole(const Lanes &keys) { return b.getLanes(keys.first, keys.width); }

  Expr getDistances(const Lanes &keys) {
    if (!op.getPositions())
      return 0;
    Pointer positions = task.getRowValues(op.getPositions());
    return b.load(positions + row) - b.load(positions + columns.first, keys);
  }

  Expr getBuckets(const Lanes &keys) {
    mlir::Value table = op.getBuckets();
    return table
               ? b.gather(b.getData(table), graph::getBucketIndex(table, getDistances(keys)), keys)
               : 0;
  }

  /// The terms come from memory in an order that the hardware does not predict. Neighbours have the
  /// same bucket or the next, so one key in each cache line's worth is enough to prefetch for.
  void prefetchTerms() {
    mlir::Value table = op.getBuckets();
    if (!table)
      return;
    constexpr int64_t termsPerLine = 16, rowsAhead = 2;
    Pointer positions = task.getRowValues(op.getPositions());
    b.loop(row % termsPerLine, columns.count, termsPerLine, [&](Expr offset) {
      Expr key = columns.first + offset;
      Expr index = graph::getBucketIndex(table, b.load(positions + row) - b.load(positions + key));
      Expr bucket = b.load(b.getData(table) + index.convert(b.getIndexType()));
      if (op.getQueryTerms())
        b.prefetch(getTerm(op.getQueryTerms(), row + rowsAhead, bucket), /*level=*/1);
      if (op.getKeyTerms())
        b.prefetch(getTerm(op.getKeyTerms(), key, bucket + termsPerLine), /*level=*/1);
    });
  }

  Pointer getTerm(mlir::Value tensor, Expr owner, Expr bucket) {
    Matrix terms = task.getPerHead(tensor);
    return terms.data + (owner * terms.stride + bucket.convert(b.getIndexType()));
  }

  graph::Evaluation evaluate(Pointer scores, const Lanes &keys, Expr buckets) {
    Expr ofQuery = 0.0, ofKeys = 0.0;
    if (op.getQueryTerms()) {
      Matrix terms = task.getPerHead(op.getQueryTerms());
      ofQuery = b.gather(terms.data + row * terms.stride, buckets, keys);
    }
    if (op.getKeyTerms()) {
      Matrix terms = task.getPerHead(op.getKeyTerms());
      ofKeys = b.gather(terms.data + columns.first * terms.stride,
                        keys.columns * terms.stride + buckets, keys);
    }
    Expr score = b.load(scores, getWhole(keys)) * op.getScale().convertToDouble();
    return {b, op.getScoreMod().front(), {score, getDistances(keys), ofQuery, ofKeys}};
  }

  /// Several keys may share a bucket, so they are added one at a time.
  void scatter(const TermGradients &terms) {
    b.loop(0, columns.count, 1, [&](Expr key) {
      Expr bucket = b.load(terms.buckets + key);
      auto add = [&](mlir::Value gradient, Expr owner, Pointer source) {
        if (!gradient)
          return;
        Pointer sum = getTerm(gradient, owner, bucket);
        b.store(sum, b.load(sum) + b.load(source + key));
      };
      add(op.getQueryTermGradient(), row, terms.ofQuery);
      add(op.getKeyTermGradient(), columns.first + key, terms.ofKeys);
    });
  }

  /// The same mask that graph.dropout would apply to the unfused tensor of weights.
  Expr getDropoutFactor(const Lanes &keys) {
    if (!op.getRngKeys())
      return 1.0;
    int64_t length = op.getHeads().getLength();
    Expr first = (task.getHead() * length + columns.first).convert(b.getI32Type());
    return kernel::DropoutMask::ofHeads(op.getRate()->convertToDouble(), length)
        .getFactor(rngKeys, b.getScalar(op.getKey()), keys.columns + first);
  }

  KernelBuilder &b;
  const HeadTask &task;
  Op op;
  Expr row;
  Range columns;
  Expr end;
  Expr rngKeys;
};

} // namespace kiln::cpu
