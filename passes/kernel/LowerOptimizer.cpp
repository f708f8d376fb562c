// Lowers gradient accumulation, clipping and AdamW, with the same formulas as PyTorch.
#include "passes/kernel/Lowering.h"

#include <limits>

using namespace mlir;

namespace kiln {

static Value lowerAccumulate(ImplicitLocOpBuilder &b, graph::AccumulateOp op) {
  return updateElements(b, {op.getTerm()}, {op.getSum()},
                        [](ArrayRef<Expr> x) { return SmallVector{x[1] + x[0]}; })[0];
}

static Value lowerSumSquares(ImplicitLocOpBuilder &b, graph::SumSquaresOp op) {
  return sumAll(b, sumAlongRows(b, {op.getInput(), op.getScale()}, [](ArrayRef<Expr> x) {
                  Expr unscaled = x[0] * x[1];
                  return unscaled * unscaled;
                }));
}

static SmallVector<Value> lowerClip(ImplicitLocOpBuilder &b, graph::ClipOp op) {
  Type scalar = op.getNorm().getType();
  Value norm =
      mapElements(b, scalar, {op.getSquares()}, [](ArrayRef<Expr> x) { return sqrt(x[0]); });
  Value factor =
      mapElements(b, scalar, {norm, op.getMaxNorm(), op.getScale()}, [](ArrayRef<Expr> x) {
        using Limits = std::numeric_limits<double>;
        Expr shrink = select(0.0 < x[1], min(x[1] / (x[0] + 1e-6), 1.0), 1.0);
        return select(x[0] < Limits::infinity(), shrink * x[2], Limits::quiet_NaN());
      });
  return {norm, factor};
}

static SmallVector<Value> lowerAdamW(ImplicitLocOpBuilder &b, graph::AdamWOp op) {
  SmallVector<Access> tensors(op.getOperands().take_front(op.getNumResults()));
  return updateElements(b, {}, tensors, [&](ArrayRef<Expr> x) {
    auto read = [&](Value scalar) { return readElement(b, scalar, {}); };
    Expr factor = read(op.getFactor());
    Expr rate = read(op.getLearningRate());
    Expr beta1 = read(op.getBeta1());
    Expr beta2 = read(op.getBeta2());

    Expr gradient = x[1] * factor;
    Expr first = fma(1.0 - beta1, gradient - x[2], x[2]);
    Expr second = fma((1.0 - beta2) * gradient, gradient, beta2 * x[3]);
    Expr denominator = sqrt(second / read(op.getCorrection2())) + read(op.getEpsilon());
    Expr weight = op.getWeightDecay() ? x[0] * (1.0 - rate * read(op.getWeightDecay())) : x[0];
    weight = weight - rate / read(op.getCorrection1()) * first / denominator;

    Expr isValid = equal(factor, factor);
    return SmallVector<Expr>{select(isValid, weight, x[0]), 0.0, select(isValid, first, x[2]),
                             select(isValid, second, x[3])};
  });
}

void addOptimizerLowerings(RewritePatternSet &patterns) {
  addLowering(patterns, lowerAccumulate);
  addLowering(patterns, lowerSumSquares);
  addLowering(patterns, lowerClip);
  addLowering(patterns, lowerAdamW);
}

} // namespace kiln
