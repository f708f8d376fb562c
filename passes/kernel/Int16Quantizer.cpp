// Scales each vector along K to a fixed Euclidean norm. By the Cauchy–Schwarz inequality, no dot
// product of two such vectors, and no part of one, can then overflow a 32-bit accumulator.
#include "dialects/graph/Annotations.h"
#include "passes/DecisionReport.h"
#include "passes/kernel/Quantizers.h"

#include <cmath>

using namespace mlir;

namespace kiln {

/// Past this, the margins of `getScaledNorm` would cost accuracy.
static constexpr int64_t maxInt16K = 1 << 20;

/// The norm that a vector of `k` elements may have before it is rounded, so that afterwards its
/// norm is at most the square root of the greatest accumulator.
static double getScaledNorm(int64_t k) {
  constexpr double greatest = 46340;
  // Rounding moves each element by up to a half. The norm itself is a sum of k terms in fp32, which
  // is followed by a few more operations.
  return (greatest - std::sqrt(k) / 2) * (1 - static_cast<double>(k + 8) * 0x1p-24);
}

static Int16Quantizer::Operand quantize(ImplicitLocOpBuilder &b, Value matrix,
                                        unsigned kDimension) {
  double scaledNorm = getScaledNorm(graph::getBoundShape(matrix.getType())[kDimension]);
  auto square = [](ArrayRef<Expr> x) { return x[0] * x[0]; };
  bool isByRow = kDimension == 1;
  SmallVector<Access> measures{(isByRow ? sumAlongRows : sumDownColumns)(b, {matrix}, square)};
  if (isByRow)
    measures.push_back(findAbsMax(b, matrix));

  Value scales = mapElements(b, measures[0].tensor.getType(), measures, [&](ArrayRef<Expr> x) {
    // No kernel finds the maximum of a column, but its norm bounds that too.
    Expr norm = sqrt(x[0]), largest = isByRow ? x[1] : norm;
    return max(max(norm * (1 / scaledNorm), largest * (1.0 / INT16_MAX)), kernel::minInt16Scale);
  });
  return {roundToIntegers(b, matrix, b.getI16Type(), isByRow ? scales : perColumn(scales)), scales};
}

/// A weight is quantized at each use, so that in training no copy of it outlives that use.
Int16Quantizer::Operand Int16Quantizer::get(ImplicitLocOpBuilder &b, Value matrix,
                                            unsigned kDimension) {
  Operand &operand = known[{matrix, kDimension}];
  if (!operand.integers || !graph::getRows(matrix.getType()))
    operand = quantize(b, matrix, kDimension);
  return operand;
}

FailureOr<Value> Int16Quantizer::multiply(ImplicitLocOpBuilder &b, kernel::MatmulOp op) {
  if (graph::getBoundShape(op.getLhs().getType())[op.getKDimension()] > maxInt16K)
    return reportRejected(op, "precision", "int16 adds at most 1048576 products");
  Operand lhs = get(b, op.getLhs(), op.getKDimension());
  Operand rhs = get(b, op.getRhs(), op.getTransposeRhs() ? 1 : 0);
  auto accumulators = kernel::MatmulOp::create(b, op.getType(), lhs.integers, rhs.integers,
                                               op.getTransposeLhs(), op.getTransposeRhs(), {});
  graph::setDecisions(accumulators, graph::getDecisions(op));
  return mapElements(b, op.getType(), {accumulators, lhs.scales, perColumn(rhs.scales)},
                     [](ArrayRef<Expr> x) { return x[0] * (x[1] * x[2]); });
}

} // namespace kiln
