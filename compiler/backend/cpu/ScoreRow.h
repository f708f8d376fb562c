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

/// One query's row of a strip of scores, whose columns are the keys `columns`. `Op` is the
/// attention or its gradient.
template <typename Op>
class ScoreRow {
public:
  ScoreRow(KernelBuilder &builder, const HeadTask &task, Op op, Expr row, Range columns)
      : b(builder), task(task), op(op), row(row), columns(columns),
        rngKeys(op.getRngKeys() ? b.load(task.getRowValues(op.getRngKeys()) + row) : 0) {}

  /// Scales the row of Q·Kᵀ, and applies the op's `score_mod`.
  void modify(Pointer scores) {
    prefetchTerms();
    b.forEachVector(0, columns.count, [&](const Lanes &keys) {
      b.store(scores, getWhole(keys), evaluate(scores, keys, getBuckets(keys)).getResult());
    });
  }

  Expr findMax(Pointer scores) {
    return b.reduce(
        getVisibleCount(), {.isSum = false, .neutral = graph::ScoresOp::maskedScore},
        [&](const Lanes &keys, Expr partial) { return max(partial, getScore(scores, keys)); });
  }

  /// Turns Q·Kᵀ into softmax weights relative to `rowMax`, and returns their sum before dropout. A
  /// masked key gets exactly zero, so padding changes no bit of the result.
  Expr exponentiate(Pointer scores, Pointer weights, Expr rowMax) {
    Expr visible = getVisibleCount();
    Expr total = b.sumSlowTerms(visible, [&](const Lanes &keys) {
      Expr weight = loops::exp2OfNonPositive((getScore(scores, keys) - rowMax) *
                                             (getSoftmaxScale(op) * std::numbers::log2e));
      b.store(weights, getWhole(keys), b.round(weight * getDropoutFactor(keys), weights.element));
      return weight;
    });
    if (int64_t width = b.getVectorWidth(); isRagged())
      b.loop(roundUp(visible, width), columns.count, width,
             [&](Expr first) { b.store(weights, b.getLanes(first, width), 0.0); });
    return total;
  }

  /// `scores` holds the row of Q·Kᵀ, and `dP` the gradient of the weights after dropout. This
  /// writes those weights, and the gradient of the scaled scores, dS, to a row of their panels. It
  /// also replaces `dP` with dS. `delta` is the sum of P · dP over all the query's keys.
  void differentiate(Pointer scores, Pointer dP, Expr logSumExp, Expr delta, const Panels &weights,
                     const Panels &scoreGradients) {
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
      if (keys.mask || op.getMask() || isRagged())
        weight = task.maskKeys(weight, row, b.getLanes(columns.first + keys.first, keys.width),
                               op.getMask(), /*replacement=*/0);
      Expr factor = getDropoutFactor(keys);
      Expr dS = weight * (b.load(dP, whole) * factor - delta);
      llvm::SmallVector<Expr> gradients;
      if (formula) {
        gradients = formula->getGradients(dS);
        dS = gradients[Op::Score];
      }
      b.store(weights.at(0, keys.first), b.getLanes(0, keys.width), weight * factor);
      b.store(scoreGradients.at(0, keys.first), b.getLanes(0, keys.width), dS);
      b.store(dP, whole, dS);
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

  /// Whether the queries of a strip differ in the keys that they see.
  bool isRagged() { return op.getHeads().getCausal() || op.getHeads().getWindow(); }

  Expr getVisibleCount() {
    return isRagged() ? graph::clamp(task.getEndOfKeys(row + 1) - columns.first, 0, columns.count)
                      : columns.count;
  }

  /// Masked loads are slow, so this reads whole vectors. Without a key mask or a window, only the
  /// last one can contain masked keys.
  Expr getScore(Pointer scores, const Lanes &keys) {
    Expr score = b.load(scores, getWhole(keys));
    if (!keys.mask && !op.getMask() && !op.getHeads().getWindow())
      return score;
    return task.maskKeys(score, row, b.getLanes(columns.first + keys.first, keys.width),
                         op.getMask());
  }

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
    auto mask = kernel::DropoutMask::ofHeads(op.getRate()->convertToDouble(), length);
    if (!mask.isPaired)
      return mask.getFactor(rngKeys, b.getScalar(op.getKey()), keys.columns + first);
    // Every block of keys starts at an even one.
    auto [even, odd] = mask.isPairDropped(kernel::getDropoutSeed(rngKeys, b.getScalar(op.getKey())),
                                          first + keys.first.convert(b.getI32Type()),
                                          b.getLanes(0, keys.width / 2).columns * 2);
    auto toFactor = [&](Expr isDropped) {
      return select(isDropped, b.splat(0, keys.width / 2), 1 / (1 - mask.rate)).value();
    };
    return {b, mlir::vector::InterleaveOp::create(b, toFactor(even), toFactor(odd))};
  }

  KernelBuilder &b;
  const HeadTask &task;
  Op op;
  Expr row;
  Range columns;
  Expr rngKeys;
};

} // namespace kiln::cpu
