// Lowers layer normalization and the softmax, and their gradients.
#include "passes/kernel/Lowering.h"

using namespace mlir;

namespace kiln {

static Value meanAlongRows(ImplicitLocOpBuilder &b, ArrayRef<Access> inputs, Formula formula) {
  auto width = static_cast<double>(cast<ShapedType>(inputs[0].tensor.getType()).getShape().back());
  Value sum = sumAlongRows(b, inputs, formula);
  return mapElements(b, sum.getType(), {sum}, [&](ArrayRef<Expr> x) { return x[0] / width; });
}

/// Returns each row's mean and reciprocal standard deviation. The variance is computed from
/// centered values in a second pass, which avoids cancellation when the mean is large.
static std::pair<Value, Value> getMoments(ImplicitLocOpBuilder &b, Value input, APFloat epsilon) {
  Value mean = meanAlongRows(b, {input}, itself);
  Value variance = meanAlongRows(b, {input, mean}, [](ArrayRef<Expr> x) {
    Expr centered = x[0] - x[1];
    return centered * centered;
  });
  return {mean, mapElements(b, mean.getType(), {variance}, [&](ArrayRef<Expr> x) {
            return 1.0 / sqrt(x[0] + epsilon.convertToDouble());
          })};
}

/// For a formula whose first three elements are the input and its moments.
static Expr standardize(ArrayRef<Expr> x) { return (x[0] - x[1]) * x[2]; }

static Value lowerLayerNorm(ImplicitLocOpBuilder &b, graph::LayerNormOp op) {
  auto [mean, scale] = getMoments(b, op.getInput(), op.getEpsilon());
  return mapElements(
      b, op.getType(),
      {op.getInput(), mean, scale, perColumn(op.getWeight()), perColumn(op.getBias())},
      [](ArrayRef<Expr> x) { return fma(standardize(x), x[3], x[4]); });
}

/// With z the standardised input and g = gradient · weight, the input's gradient is
/// scale · (g - mean(g) - z · mean(g · z)).
static SmallVector<Value> lowerLayerNormGrad(ImplicitLocOpBuilder &b, graph::LayerNormGradOp op) {
  Value input = op.getInput();
  auto [mean, scale] = getMoments(b, input, op.getEpsilon());
  Value weighted = mapElements(b, input.getType(), {op.getGradient(), perColumn(op.getWeight())},
                               [](ArrayRef<Expr> x) { return x[0] * x[1]; });
  auto timesStandardized = [](ArrayRef<Expr> x) { return standardize(x) * x[3]; };
  Value meanG = meanAlongRows(b, {weighted}, itself);
  Value meanGz = meanAlongRows(b, {input, mean, scale, weighted}, timesStandardized);
  Value inputGradient = mapElements(
      b, input.getType(), {input, mean, scale, weighted, meanG, meanGz}, [](ArrayRef<Expr> x) {
        Expr correction = fma(standardize(x), x[5], x[4]);
        return (x[3] - correction) * x[2];
      });
  return {inputGradient,
          sumDownColumns(b, {input, mean, scale, op.getGradient()}, timesStandardized)};
}

static Value lowerSoftmax(ImplicitLocOpBuilder &b, graph::SoftmaxOp op) {
  Value rowMax = maxAlongRows(b, {op.getInput()}, itself);
  Value weights = mapElements(b, op.getType(), {op.getInput(), rowMax},
                              [](ArrayRef<Expr> x) { return exp(x[0] - x[1]); });
  Value total = sumAlongRows(b, {weights}, itself);
  return mapElements(b, op.getType(), {weights, total},
                     [](ArrayRef<Expr> x) { return x[0] / x[1]; });
}

static Value lowerSoftmaxGrad(ImplicitLocOpBuilder &b, graph::SoftmaxGradOp op) {
  Value delta = sumAlongRows(b, {op.getOutput(), op.getGradient()},
                             [](ArrayRef<Expr> x) { return x[0] * x[1]; });
  return mapElements(b, op.getType(), {op.getOutput(), op.getGradient(), delta},
                     [](ArrayRef<Expr> x) { return x[0] * (x[1] - x[2]); });
}

void addNormLowerings(RewritePatternSet &patterns) {
  addLowering(patterns, lowerLayerNorm);
  addLowering(patterns, lowerLayerNormGrad);
  addLowering(patterns, lowerSoftmax);
  addLowering(patterns, lowerSoftmaxGrad);
}

} // namespace kiln
