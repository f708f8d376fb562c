// Quantizes each row to the range of a byte. The weight's ops are later hoisted into `bind`.
#include "dialects/graph/Annotations.h"
#include "dialects/kernel/GenericAnalysis.h"
#include "passes/DecisionReport.h"
#include "passes/kernel/Quantizers.h"

using namespace mlir;

namespace kiln {
namespace {

/// Keeps the reciprocal of a row of zeros finite.
constexpr double minRange = 1e-30;
/// The largest K for which a sum of K terms of 255 · 127 still fits a 32-bit accumulator.
constexpr int64_t maxInt8K = 1 << 16;

/// Row r is scales[r] · bytes[r], and its bytes add up to rowSums[r].
struct QuantizedWeight {
  Value bytes, scales, rowSums;
};

/// Quantizes asymmetrically, because after GELU a symmetric range would waste half of the values.
/// The range spans 254 of the 255 steps, which leaves room to round the zero point to an integer.
Int8Quantizer::Tokens quantizeTokens(ImplicitLocOpBuilder &b, Value input, bool areUnsigned) {
  Value above = maxAlongRows(b, {input}, itself);
  Value below = maxAlongRows(b, {input}, [](ArrayRef<Expr> x) { return 0.0 - x[0]; });
  Type perRow = above.getType();
  Value scales = mapElements(b, perRow, {above, below}, [](ArrayRef<Expr> x) {
    return max(max(x[0], 0.0) + max(x[1], 0.0), minRange) * (1.0 / 254);
  });
  Value offsets = mapElements(b, perRow, {below, scales}, [&](ArrayRef<Expr> x) {
    return max(x[0], 0.0) / x[1] + 0.5 +
           (areUnsigned ? kernel::integerRounder : kernel::integerRounder - 128);
  });
  Value zeroPoints = mapElements(b, perRow, {offsets},
                                 [](ArrayRef<Expr> x) { return x[0] - kernel::integerRounder; });
  return {roundToIntegers(b, input, b.getI8Type(), scales, offsets), scales, zeroPoints};
}

/// Without VNNI the microkernel adds four products at a time in 16 bits, which must not saturate.
/// For each row, this finds the largest sum of same-signed weights in any such set of four. Large
/// weights are seldom in the same set, so bounding the sum loses less precision than bounding each
/// weight.
Value findMaxSetSums(ImplicitLocOpBuilder &b, Value weight) {
  auto type = cast<RankedTensorType>(weight.getType());
  int64_t k = type.getDimSize(1), sets = 2 * llvm::divideCeil(k, 8);
  Access loops = loopsOver(b, type.clone({type.getDimSize(0), sets}));
  return maxAlongRows(b, {loops}, [&](ArrayRef<Expr>) {
    Expr set = getLoopIndex(b, 1), above = 0.0, below = 0.0;
    for (int64_t offset : {0, 1, 4, 5}) {
      Expr step = set / 2 * 8 + set % 2 * 2 + offset;
      Expr value = readElement(b, weight, {getLoopIndex(b, 0), min(step, k - 1)});
      value = select(step < k, value, 0.0);
      above = above + max(value, 0.0);
      below = below - min(value, 0.0);
    }
    return max(above, below);
  });
}

QuantizedWeight quantizeWeight(ImplicitLocOpBuilder &b, Value weight, bool has16BitAccumulators) {
  Value ranges = has16BitAccumulators ? findMaxSetSums(b, weight) : findAbsMax(b, weight);
  // Rounding adds at most 2 to a set of four, which must stay within 128.
  double steps = has16BitAccumulators ? 126 : 127;
  Value scales = mapElements(b, ranges.getType(), {ranges},
                             [&](ArrayRef<Expr> x) { return max(x[0], minRange) * (1 / steps); });
  Value bytes = roundToIntegers(b, weight, b.getI8Type(), scales);
  return {bytes, scales,
          sumAlongRows(b, {bytes}, [&](ArrayRef<Expr> x) { return x[0].convert(b.getF32Type()); })};
}

/// For each input channel, the reciprocal of its factor.
Value tabulateSmoothing(ImplicitLocOpBuilder &b, ArrayRef<int64_t> pairs, int64_t channels) {
  return mapElements(b, RankedTensorType::get(channels, b.getF32Type()), {}, [&](ArrayRef<Expr>) {
    Expr channel = getLoopIndex(b, 0), reciprocal = 1.0;
    for (size_t i = 0; i < pairs.size(); i += 2)
      reciprocal =
          select(equal(channel, pairs[i]), 1.0 / static_cast<double>(pairs[i + 1]), reciprocal);
    return reciprocal;
  });
}

/// If only this matmul reads a GELU, a polynomial replaces it, which takes half the operations and
/// no division. The minimax fit is within 2e-4, far less than a step of the quantized result.
Value approximateGelu(Value input) {
  auto gelu = input.getDefiningOp<linalg::GenericOp>();
  if (!gelu || !input.hasOneUse() || kernel::getActivation(gelu) != graph::Activation::Gelu)
    return input;
  ImplicitLocOpBuilder inPlace(gelu.getLoc(), gelu);
  Value coarse = mapElements(inPlace, input.getType(), {gelu.getInputs()[0]}, [](ArrayRef<Expr> x) {
    Expr clamped = clamp(x[0], -3.9, 3.9);
    Expr slope =
        graph::evaluatePolynomial({0.397871306, -0.0645575646, 0.0087661743, -0.000812977645,
                                   4.78809154e-05, -1.59686753e-06, 2.27948445e-08},
                                  clamped * clamped);
    return x[0] * fma(clamped, slope, 0.5);
  });
  coarse.getDefiningOp()->setDiscardableAttrs(gelu->getDiscardableAttrDictionary());
  return coarse;
}

} // namespace

FailureOr<Value> Int8Quantizer::multiply(ImplicitLocOpBuilder &b, kernel::MatmulOp op) {
  if (op.getTransposeLhs() || !op.getTransposeRhs() ||
      op.getRhs().getType().getDimSize(1) > maxInt8K)
    return reportRejected(op, "precision",
                          "int8 only multiplies rows by a weight of up to 65536 inputs");
  graph::DecisionsAttr decisions = graph::getDecisions(op);
  auto target = kernel::TargetAttr::lookup(op);
  kernel::MicrokernelAttr microkernel = target ? target.getMicrokernel(b.getI8Type()) : nullptr;
  bool areUnsigned = microkernel && microkernel.hasUnsignedLhs();

  // Smoothing moves a factor from a channel of the input to that column of the weight.
  Value input = approximateGelu(op.getLhs()), weight = op.getRhs();
  if (DenseI64ArrayAttr pairs = decisions.getSmoothing()) {
    Access reciprocals =
        perColumn(tabulateSmoothing(b, pairs, op.getRhs().getType().getDimSize(1)));
    weight = mapElements(b, weight.getType(), {weight, reciprocals},
                         [](ArrayRef<Expr> x) { return x[0] / x[1]; });
    input = mapElements(b, input.getType(), {input, reciprocals},
                        [](ArrayRef<Expr> x) { return x[0] * x[1]; });
  }
  QuantizedWeight columns =
      quantizeWeight(b, weight, target && target.getWeightLayout(b.getI8Type()).getAcc16());
  Tokens &tokens = known[{op.getLhs(), decisions.getSmoothing()}];
  if (!tokens.bytes)
    tokens = quantizeTokens(b, input, areUnsigned);

  auto accumulators =
      kernel::MatmulOp::create(b, op.getType(), tokens.bytes, columns.bytes,
                               /*transpose_lhs=*/false, /*transpose_rhs=*/true, {}, areUnsigned);
  graph::setDecisions(accumulators, decisions);
  return mapElements(b, op.getType(),
                     {accumulators, tokens.zeroPoints, perColumn(columns.rowSums), tokens.scales,
                      perColumn(columns.scales)},
                     [](ArrayRef<Expr> x) { return fma(0.0 - x[1], x[2], x[0]) * (x[3] * x[4]); });
}

} // namespace kiln
