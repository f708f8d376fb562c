// Lowers embeddings, linear layers, activations, rotary embeddings and dropout.
#include "dialects/graph/Primitives.h"
#include "dialects/kernel/Dropout.h"
#include "dialects/kernel/GenericAnalysis.h"
#include "passes/kernel/Lowering.h"

using namespace mlir;

namespace kiln {

static Value lowerGather(ImplicitLocOpBuilder &b, graph::GatherOp op) {
  return mapElements(b, op.getType(), {op.getIndices()}, [&](ArrayRef<Expr> x) {
    SmallVector<Expr> position{x[0]};
    if (op.getType().getRank() == 2)
      position.push_back(getLoopIndex(b, 1));
    return readElement(b, op.getTable(), position);
  });
}

static Value lowerRowNumbers(ImplicitLocOpBuilder &b, graph::RowNumbersOp op) {
  return mapElements(b, op.getType(), {}, [&](ArrayRef<Expr>) {
    return getLoopIndex(b, 0).convert(b.getI32Type()) + Expr(b, op.getFirst());
  });
}

static Value lowerLinear(ImplicitLocOpBuilder &b, graph::LinearOp op) {
  Value matmul = kernel::MatmulOp::create(b, op.getType(), op.getInput(), op.getWeight(),
                                          /*transpose_lhs=*/false, /*transpose_rhs=*/true, {});
  return mapElements(b, op.getType(), {matmul, perColumn(op.getBias())},
                     [](ArrayRef<Expr> x) { return x[0] + x[1]; });
}

static Value lowerMatmul(ImplicitLocOpBuilder &b, graph::MatmulOp op) {
  return kernel::MatmulOp::create(b, op.getType(), op.getLhs(), op.getRhs(), op.getTransposed(),
                                  /*transpose_rhs=*/false, {});
}

/// The result names its function, because a library's matmul can apply some of them itself.
static Value lowerActivation(ImplicitLocOpBuilder &b, graph::ActivationOp op) {
  Value result = mapElements(b, op.getType(), {op.getInput()}, [&](ArrayRef<Expr> x) {
    return graph::activate(op.getFunction(), x[0]);
  });
  kernel::setActivation(result.getDefiningOp(), op.getFunction());
  return result;
}

static Value lowerZeros(ImplicitLocOpBuilder &b, graph::ZerosOp op) {
  return mapElements(b, op.getType(), {}, [](ArrayRef<Expr>) { return 0; });
}

static Value lowerCast(ImplicitLocOpBuilder &b, graph::CastOp op) {
  return mapElements(b, op.getType(), {op.getInput()}, itself);
}

static Value lowerRotary(ImplicitLocOpBuilder &b, graph::RotaryOp op) {
  int64_t width = op.getCosines().getType().getDimSize(1);
  return mapElements(b, op.getType(), {op.getInput()}, [&](ArrayRef<Expr> x) {
    Expr row = getLoopIndex(b, 0);
    Expr half = getLoopIndex(b, 1) / width, angle = getLoopIndex(b, 1) % width;
    Expr partner = readElement(b, op.getInput(), {row, angle + (half ^ 1) * width});
    Expr term = partner * readElement(b, op.getSines(), {row, angle});
    term = select(equal(half & 1, op.getInverse()), term * -1.0, term);
    Expr rotated = fma(x[0], readElement(b, op.getCosines(), {row, angle}), term);
    return select(half < 2 * op.getHeads(), rotated, x[0]);
  });
}

static Value lowerDropout(ImplicitLocOpBuilder &b, graph::DropoutOp op) {
  return mapElements(b, op.getType(), {op.getInput(), op.getRngKeys()}, [&](ArrayRef<Expr> x) {
    Expr position = getLoopIndex(b, 1).convert(b.getI32Type());
    auto mask = kernel::DropoutMask::ofRows(op.getRate().convertToDouble());
    if (op.getType().getRank() == 3) {
      int64_t length = op.getType().getDimSize(2);
      position = position * length + getLoopIndex(b, 2).convert(b.getI32Type());
      mask = kernel::DropoutMask::ofHeads(mask.rate, length);
    }
    return x[0] * mask.getFactor(x[1], {b, op.getKey()}, position);
  });
}

void addLayerLowerings(RewritePatternSet &patterns) {
  addLowering(patterns, lowerGather);
  addLowering(patterns, lowerRowNumbers);
  addLowering(patterns, lowerLinear);
  addLowering(patterns, lowerMatmul);
  addLowering(patterns, lowerActivation);
  addLowering(patterns, lowerZeros);
  addLowering(patterns, lowerCast);
  addLowering(patterns, lowerRotary);
  addLowering(patterns, lowerDropout);
}

} // namespace kiln
