// exp and erf run on every activation, so they have their own expansions. Upstream's are slower:
// they need floor, which baseline x86-64 lacks, and select among three polynomials. The
// coefficients are minimax fits. Upstream's sine is too inexact for the angles of long texts.
#include "compiler/backend/loops/ExpandMath.h"

#include "dialects/graph/Expr.h"

#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/Math/Transforms/Passes.h"
#include "mlir/Transforms/WalkPatternRewriteDriver.h"

#include <numbers>

using namespace mlir;

namespace kiln::loops {

using graph::evaluatePolynomial;
using graph::Expr;

/// Adding this rounds to an integer, and leaves that integer's biased exponent in the low bits.
static constexpr double exponentRounder = 0x1.8p23 + 127;
static constexpr std::array expCoefficients{1.0,         0.999999702,  0.499991477,
                                            0.166676372, 0.0418981202, 0.00829028897};

/// exp(x) = 2^n · exp(r) with |r| <= ln(2) / 2, where the polynomial is within 1e-7. The result is
/// exactly zero below -87.7.
static Expr expandExp(Expr x) {
  // ln(2) is split in two. The first part has so few bits that its product with n is exact.
  constexpr double ln2High = 0x1.63p-1;
  constexpr double ln2Low = std::numbers::ln2 - ln2High;
  ImplicitLocOpBuilder &b = x.getBuilder();
  x = clamp(x, -88.0, 88.0);
  Expr rounded = fma(x, std::numbers::log2e, exponentRounder);
  Expr n = rounded - exponentRounder;
  Expr r = fma(n, -ln2Low, fma(n, -ln2High, x));
  Expr power = (rounded.bitcast(b.getI32Type()) << 23).bitcast(b.getF32Type());
  return power * evaluatePolynomial(expCoefficients, r);
}

/// The polynomial is that of `expandExp`, in r · ln(2).
Expr exp2OfNonPositive(Expr x) {
  ImplicitLocOpBuilder &b = x.getBuilder();
  x = max(x, -127.0);
  Expr rounded = x + exponentRounder;
  Expr power = (rounded.bitcast(b.getI32Type()) << 23).bitcast(b.getF32Type());
  std::array coefficients = expCoefficients;
  for (auto [degree, coefficient] : llvm::enumerate(coefficients))
    coefficient *= std::pow(std::numbers::ln2, degree);
  return power * evaluatePolynomial(coefficients, x - (rounded - exponentRounder));
}

/// A rational function, within 4e-7 as fp32 evaluates it. Past 3.9, erf rounds to one.
static Expr expandErf(Expr x) {
  x = clamp(x, -3.9, 3.9);
  Expr square = x * x;
  Expr numerator = evaluatePolynomial(
      {1.12837899, 0.191943228, 0.0529671796, 0.00383696402, 0.000287457893, 2.05035144e-06},
      square);
  Expr denominator = evaluatePolynomial(
      {1, 0.503437042, 0.114759088, 0.0151093798, 0.00118175335, 3.82304061e-05}, square);
  return clamp(x * numerator / denominator, -1.0, 1.0);
}

/// sin(x + π · halfTurns), within 2e-7. The angle is reduced in fp64, so it may be very large.
static Expr expandShiftedSine(Expr x, double halfTurns) {
  // Adding this rounds to an integer, and leaves that integer in the low bits.
  constexpr double rounder = 0x1.8p52;
  ImplicitLocOpBuilder &b = x.getBuilder();
  Expr angle = x.convert(b.getF64Type()) * std::numbers::inv_pi + halfTurns;
  Expr rounded = angle + rounder;
  Expr r = ((angle - (rounded - rounder)) * std::numbers::pi).convert(b.getF32Type());
  Expr sine = r * evaluatePolynomial({1, -1. / 6, 1. / 120, -1. / 5040, 1. / 362880, -1. / 39916800,
                                      1. / 6227020800},
                                     r * r);
  Expr sign = rounded.bitcast(b.getI64Type()).convert(b.getI32Type()) << 31;
  return (sine.bitcast(b.getI32Type()) ^ sign).bitcast(b.getF32Type());
}

template <typename Op>
static void expandAll(ModuleOp code, Expr (*expand)(Expr)) {
  code.walk([&](Op op) {
    ImplicitLocOpBuilder b(op.getLoc(), op);
    op.replaceAllUsesWith(expand({b, op.getOperand()}).value());
    op.erase();
  });
}

void expandMath(ModuleOp code) {
  expandAll<math::ExpOp>(code, expandExp);
  expandAll<math::ErfOp>(code, expandErf);
  expandAll<math::SinOp>(code, [](Expr x) { return expandShiftedSine(x, 0); });
  expandAll<math::CosOp>(code, [](Expr x) { return expandShiftedSine(x, 0.5); });

  RewritePatternSet patterns(code.getContext());
  populateMathPolynomialApproximationPatterns(patterns,
                                              [](StringRef op) { return op == "math.log"; });
  walkAndApplyPatterns(code, std::move(patterns));

  // Unlike fma, fmuladd falls back to a multiply and an add on a target that cannot fuse them.
  code.walk([](math::FmaOp op) {
    IRRewriter(op).replaceOpWithNewOp<LLVM::FMulAddOp>(op, op.getA(), op.getB(), op.getC());
  });
}

} // namespace kiln::loops
