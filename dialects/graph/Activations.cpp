// The activation functions. Their derivatives are written out, since that takes fewer operations
// than differentiating the formulas.
#include "dialects/graph/Backward.h"
#include "dialects/graph/Primitives.h"

#include <numbers>

using namespace mlir;

namespace kiln::graph {

/// The standard normal distribution function.
static Expr normalCdf(Expr x) { return fma(erf(x * (1 / std::numbers::sqrt2)), 0.5, 0.5); }

// The tanh form of GELU is x · sigmoid(a·x + b·x³), since (1 + tanh(u)) / 2 = sigmoid(2u).
static constexpr double geluLinear = 2 * std::numbers::sqrt2 * std::numbers::inv_sqrtpi;
static constexpr double geluCubic = 0.044715 * geluLinear;

Expr activate(Activation function, Expr x) {
  switch (function) {
  case Activation::Gelu:
    return x * normalCdf(x);
  case Activation::GeluTanh:
    return x * sigmoid(x * fma(x * x, geluCubic, geluLinear));
  case Activation::Relu:
    return max(x, 0.0);
  case Activation::Silu:
    return x * sigmoid(x);
  case Activation::Tanh:
    return fma(sigmoid(x + x), 2.0, -1.0);
  }
  llvm_unreachable("every activation has a case");
}

/// The derivative of x · sigmoid(u(x)).
static Expr getGatedDerivative(Expr x, Expr u, Expr derivativeOfU) {
  Expr gate = sigmoid(u);
  return fma(x * derivativeOfU, gate * (1.0 - gate), gate);
}

static Expr getDerivative(Activation function, Expr x) {
  switch (function) {
  case Activation::Gelu: {
    Expr density = exp(x * x * -0.5) * (std::numbers::inv_sqrtpi / std::numbers::sqrt2);
    return fma(x, density, normalCdf(x));
  }
  case Activation::GeluTanh: {
    Expr square = x * x;
    Expr u = x * fma(square, geluCubic, geluLinear);
    return getGatedDerivative(x, u, fma(square, 3 * geluCubic, geluLinear));
  }
  case Activation::Relu:
    return select(0.0 < x, 1.0, 0.0);
  case Activation::Silu:
    return getGatedDerivative(x, x, 1.0);
  case Activation::Tanh: {
    Expr gate = sigmoid(x + x);
    return 4.0 * gate * (1.0 - gate);
  }
  }
  llvm_unreachable("every activation has a case");
}

SmallVector<Value> ActivationOp::decompose(ImplicitLocOpBuilder &b) {
  return {map(b, getInput(), [&](ArrayRef<Expr> x) { return activate(getFunction(), x[0]); })};
}

void ActivationOp::differentiate(Backward &b) {
  b.add(getInput(), map(b, {b.getGradient(), getInput()}, [&](ArrayRef<Expr> x) {
          return x[0] * getDerivative(getFunction(), x[1]);
        }));
}

SmallVector<Factor> ActivationOp::getFactors() { return getElementwiseFactors(*this, 1); }

} // namespace kiln::graph
