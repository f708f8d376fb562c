// Lowers the activation functions and their derivatives.
#include "passes/kernel/Lowering.h"

#include <numbers>

using namespace mlir;

namespace kiln {

/// The standard normal distribution function.
static Expr normalCdf(Expr x) { return fma(erf(x * (1 / std::numbers::sqrt2)), 0.5, 0.5); }

// The tanh form of GELU is x · sigmoid(a·x + b·x³), since (1 + tanh(u)) / 2 = sigmoid(2u).
static constexpr double geluLinear = 2 * std::numbers::sqrt2 * std::numbers::inv_sqrtpi;
static constexpr double geluCubic = 0.044715 * geluLinear;

static Expr activate(graph::Activation function, Expr x) {
  switch (function) {
  case graph::Activation::Gelu:
    return x * normalCdf(x);
  case graph::Activation::GeluTanh:
    return x * sigmoid(x * fma(x * x, geluCubic, geluLinear));
  case graph::Activation::Relu:
    return max(x, 0.0);
  case graph::Activation::Silu:
    return x * sigmoid(x);
  case graph::Activation::Tanh:
    return fma(sigmoid(x + x), 2.0, -1.0);
  }
  llvm_unreachable("every activation has a case");
}

/// The derivative of x · sigmoid(u(x)).
static Expr getGatedDerivative(Expr x, Expr u, Expr derivativeOfU) {
  Expr gate = sigmoid(u);
  return fma(x * derivativeOfU, gate * (1.0 - gate), gate);
}

static Expr getDerivative(graph::Activation function, Expr x) {
  switch (function) {
  case graph::Activation::Gelu: {
    Expr density = exp(x * x * -0.5) * (std::numbers::inv_sqrtpi / std::numbers::sqrt2);
    return fma(x, density, normalCdf(x));
  }
  case graph::Activation::GeluTanh: {
    Expr square = x * x;
    Expr u = x * fma(square, geluCubic, geluLinear);
    return getGatedDerivative(x, u, fma(square, 3 * geluCubic, geluLinear));
  }
  case graph::Activation::Relu:
    return select(0.0 < x, 1.0, 0.0);
  case graph::Activation::Silu:
    return getGatedDerivative(x, x, 1.0);
  case graph::Activation::Tanh: {
    Expr gate = sigmoid(x + x);
    return 4.0 * gate * (1.0 - gate);
  }
  }
  llvm_unreachable("every activation has a case");
}

static Value lowerActivation(ImplicitLocOpBuilder &b, graph::ActivationOp op) {
  return mapElements(b, op.getType(), {op.getInput()},
                     [&](ArrayRef<Expr> x) { return activate(op.getFunction(), x[0]); });
}

static Value lowerActivationGrad(ImplicitLocOpBuilder &b, graph::ActivationGradOp op) {
  return mapElements(b, op.getType(), {op.getGradient(), op.getInput()}, [&](ArrayRef<Expr> x) {
    return x[0] * getDerivative(op.getFunction(), x[1]);
  });
}

void addActivationLowerings(RewritePatternSet &patterns) {
  addLowering(patterns, lowerActivation);
  addLowering(patterns, lowerActivationGrad);
}

} // namespace kiln
