// The normalizations and the softmax, as compositions of primitives.
#include "dialects/graph/Backward.h"
#include "dialects/graph/Primitives.h"

using namespace mlir;

namespace kiln::graph {

static Expr squareOfFirst(ArrayRef<Expr> x) { return x[0] * x[0]; }

static Expr squareOfDifference(ArrayRef<Expr> x) {
  Expr centered = x[0] - x[1];
  return centered * centered;
}

static Value getReciprocalRoot(ImplicitLocOpBuilder &b, Value square, const APFloat &epsilon) {
  return map(b, square,
             [&](ArrayRef<Expr> x) { return 1.0 / sqrt(x[0] + epsilon.convertToDouble()); });
}

/// Returns each row's mean and reciprocal standard deviation. The variance is computed from
/// centered values in a second pass, which avoids cancellation when the mean is large.
static std::pair<Value, Value> getMoments(ImplicitLocOpBuilder &b, LayerNormOp op) {
  Value mean = meanLast(b, op.getInput());
  Value variance = meanLast(b, {op.getInput(), mean}, squareOfDifference);
  return {mean, getReciprocalRoot(b, variance, op.getEpsilon())};
}

/// For a formula whose first three elements are the input and its moments.
static Expr standardize(ArrayRef<Expr> x) { return (x[0] - x[1]) * x[2]; }

LogicalResult LayerNormOp::verify() {
  return verifyRows(*this, "an input", getInput(), getRows(getType()),
                    getWeight().getType().getShape());
}

SmallVector<Value> LayerNormOp::decompose(ImplicitLocOpBuilder &b) {
  auto [mean, scale] = getMoments(b, *this);
  return {map(b, {getInput(), mean, scale, getWeight(), getBias()},
              [](ArrayRef<Expr> x) { return fma(standardize(x), x[3], x[4]); })};
}

/// With z the standardized input and g = gradient · weight, the input's gradient is
/// scale · (g - mean(g) - z · mean(g · z)). It takes one launch, and recomputes the moments.
void LayerNormOp::differentiate(Backward &b) {
  Value input = getInput(), gradient = b.getGradient();
  auto [mean, scale] = getMoments(b, *this);
  Value weighted = map(b, {gradient, getWeight()}, [](ArrayRef<Expr> x) { return x[0] * x[1]; });
  auto timesStandardized = [](ArrayRef<Expr> x) { return standardize(x) * x[3]; };
  Value meanG = meanLast(b, weighted);
  Value meanGz = meanLast(b, {input, mean, scale, weighted}, timesStandardized);
  Value ofInput = map(b, {input, mean, scale, weighted, meanG, meanGz}, [](ArrayRef<Expr> x) {
    Expr correction = fma(standardize(x), x[5], x[4]);
    return (x[3] - correction) * x[2];
  });
  b.add(getWeight(), sumFirst(b, {input, mean, scale, gradient}, timesStandardized));
  b.add(getBias(), sumFirst(b, gradient));
  b.add(input, ofInput);
}

LogicalResult RmsNormOp::verify() {
  if (getColumns(getInput()) % getColumns(getWeight()) != 0)
    return emitOpError() << "cannot cut " << getType() << " into parts of "
                         << getWeight().getType();
  return success();
}

SmallVector<Value> RmsNormOp::decompose(ImplicitLocOpBuilder &b) {
  int64_t width = getColumns(getInput()), size = getColumns(getWeight());
  Value parts = size == width ? getInput() : reshape(b, getInput(), {width / size, size});
  Value scale = getReciprocalRoot(b, meanLast(b, parts, squareOfFirst), getEpsilon());
  Value normalized = map(b, {parts, scale, getWeight()}, [&](ArrayRef<Expr> x) {
    Expr weight = getOffset().isZero() ? x[2] : x[2] + getOffset().convertToDouble();
    return x[0] * x[1] * weight;
  });
  return {reshape(b, normalized, width)};
}

/// The lower bound applies before the square root, whose derivative is infinite at a row of zeros.
SmallVector<Value> NormalizeOp::decompose(ImplicitLocOpBuilder &b) {
  double epsilon = getEpsilon().convertToDouble();
  Value squares = sumLast(b, getInput(), squareOfFirst);
  return {map(b, {getInput(), squares},
              [&](ArrayRef<Expr> x) { return x[0] / sqrt(max(x[1], epsilon * epsilon)); })};
}

SmallVector<Value> ColumnNormOp::decompose(ImplicitLocOpBuilder &b) {
  Value count = sumFirst(b, getInput(), [](ArrayRef<Expr>) { return 1.0; });
  auto meanOf = [&](Value sum) {
    return map(b, {sum, count}, [](ArrayRef<Expr> x) { return x[0] / x[1]; });
  };
  Value mean = meanOf(sumFirst(b, getInput()));
  Value variance = meanOf(sumFirst(b, {getInput(), mean}, squareOfDifference));
  Value scale = map(b, {getWeight(), variance}, [&](ArrayRef<Expr> x) {
    return x[0] / sqrt(x[1] + getEpsilon().convertToDouble());
  });
  return {map(b, {getInput(), mean, scale, getBias()},
              [](ArrayRef<Expr> x) { return fma(x[0] - x[1], x[2], x[3]); })};
}

SmallVector<Value> SoftmaxOp::decompose(ImplicitLocOpBuilder &b) {
  Value rowMax = maxLast(b, getInput());
  Value weights = map(b, {getInput(), rowMax}, [](ArrayRef<Expr> x) { return exp(x[0] - x[1]); });
  return {map(b, {weights, sumLast(b, weights)}, [](ArrayRef<Expr> x) { return x[0] / x[1]; })};
}

Value getSoftmaxGradient(ImplicitLocOpBuilder &b, Value output, Value gradient) {
  Value delta = sumLast(b, {output, gradient}, [](ArrayRef<Expr> x) { return x[0] * x[1]; });
  return map(b, {output, gradient, delta}, [](ArrayRef<Expr> x) { return x[0] * (x[1] - x[2]); });
}

/// Only the result has to be kept, and nothing passes through the maximum.
void SoftmaxOp::differentiate(Backward &b) {
  b.add(getInput(), getSoftmaxGradient(b, getResult(), b.getGradient()));
}

SmallVector<Factor> SoftmaxOp::getFactors() {
  return getType().getRank() == 3 ? getElementwiseFactors(*this, 1) : SmallVector<Factor>();
}

} // namespace kiln::graph
