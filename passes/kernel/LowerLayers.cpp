// The mathematics of embeddings, linear layers, norms and the softmax.
#include "dialects/kernel/Kernel.h"
#include "passes/kernel/Lowering.h"

using namespace mlir;

namespace kiln {

static Expr first(ArrayRef<Expr> x) { return x[0]; }
static Expr sumOfTwo(ArrayRef<Expr> x) { return x[0] + x[1]; }

static Value lowerGather(ImplicitLocOpBuilder &b, graph::GatherOp op) {
  return mapElements(b, op.getType(), {op.getIndices()}, [&](ArrayRef<Expr> x) {
    return readElement(b, op.getTable(), {x[0], getLoopIndex(b, 1)});
  });
}

static Value lowerLinear(ImplicitLocOpBuilder &b, graph::LinearOp op) {
  Value product = kernel::MatmulOp::create(b, op.getType(), op.getInput(), op.getWeight(),
                                           /*transpose_lhs=*/false, /*transpose_rhs=*/true, {});
  return mapElements(b, op.getType(), {product, perColumn(op.getBias())}, sumOfTwo);
}

static Value lowerAdd(ImplicitLocOpBuilder &b, graph::AddOp op) {
  return mapElements(b, op.getType(), {op.getLhs(), op.getRhs()}, sumOfTwo);
}

static Value lowerCast(ImplicitLocOpBuilder &b, graph::CastOp op) {
  return mapElements(b, op.getType(), {op.getInput()}, first);
}

/// The variance is taken around the mean, in a second sweep, so a large mean cancels nothing.
static Value lowerLayerNorm(ImplicitLocOpBuilder &b, graph::LayerNormOp op) {
  Value input = op.getInput();
  auto width = static_cast<double>(op.getType().getDimSize(1));
  Value sum = sumAlongRows(b, {input}, first);
  Value mean = mapElements(b, sum.getType(), {sum}, [&](ArrayRef<Expr> x) { return x[0] / width; });
  Value squares = sumAlongRows(b, {input, mean}, [](ArrayRef<Expr> x) {
    Expr centred = x[0] - x[1];
    return centred * centred;
  });
  Value scale = mapElements(b, sum.getType(), {squares}, [&](ArrayRef<Expr> x) {
    return 1.0 / sqrt(x[0] / width + op.getEpsilon().convertToDouble());
  });
  return mapElements(b, op.getType(),
                     {input, mean, scale, perColumn(op.getWeight()), perColumn(op.getBias())},
                     [](ArrayRef<Expr> x) { return fma((x[0] - x[1]) * x[2], x[3], x[4]); });
}

static Value lowerSoftmax(ImplicitLocOpBuilder &b, graph::SoftmaxOp op) {
  Value peak = maxAlongRows(b, {op.getInput()}, first);
  Value weights = mapElements(b, op.getType(), {op.getInput(), peak},
                              [](ArrayRef<Expr> x) { return exp(x[0] - x[1]); });
  Value total = sumAlongRows(b, {weights}, first);
  return mapElements(b, op.getType(), {weights, total},
                     [](ArrayRef<Expr> x) { return x[0] / x[1]; });
}

void addLayerLowerings(RewritePatternSet &patterns) {
  addLowering(patterns, lowerGather);
  addLowering(patterns, lowerLinear);
  addLowering(patterns, lowerAdd);
  addLowering(patterns, lowerCast);
  addLowering(patterns, lowerLayerNorm);
  addLowering(patterns, lowerSoftmax);
}

} // namespace kiln
