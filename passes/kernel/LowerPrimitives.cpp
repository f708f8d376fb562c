// Lowers the primitives.
#include "passes/kernel/Lowering.h"

#include "mlir/IR/IRMapping.h"

using namespace mlir;

namespace kiln {

static Value lowerElementwise(ImplicitLocOpBuilder &b, graph::ElementwiseOp op) {
  auto inputs = llvm::map_to_vector(op.getInputs(), [](Value input) {
    return graph::getRows(input.getType()) ? Access(input) : perColumn(input);
  });
  return mapElements(b, op.getType(), inputs, [&](ArrayRef<Expr> x) {
    IRMapping mapping;
    mapping.map(op.getBody()->getArguments(), llvm::map_range(x, std::mem_fn(&Expr::value)));
    for (Operation &step : op.getBody()->without_terminator())
      b.clone(step, mapping);
    return Expr(b, mapping.lookup(op.getBody()->getTerminator()->getOperand(0)));
  });
}

static Value lowerSlice(ImplicitLocOpBuilder &b, graph::SliceOp op) {
  return mapElements(b, op.getType(), {}, [&](ArrayRef<Expr>) {
    return readElement(b, op.getInput(), {getLoopIndex(b, 0), getLoopIndex(b, 1) + op.getFirst()});
  });
}

/// The remainder keeps the index in bounds. Unlike a clamp it also keeps the index contiguous, if
/// the input's columns start at a multiple of their number, as those of a gated layer's halves do.
static Value lowerPad(ImplicitLocOpBuilder &b, graph::PadOp op) {
  int64_t width = op.getInput().getType().getDimSize(1), first = op.getFirst();
  int64_t shift = llvm::alignTo(first, width) - first;
  return mapElements(b, op.getType(), {}, [&](ArrayRef<Expr>) {
    Expr column = shift == 0 ? getLoopIndex(b, 1) : getLoopIndex(b, 1) + shift;
    Expr element = readElement(b, op.getInput(), {getLoopIndex(b, 0), column % width});
    return select(equal(column / width, (first + shift) / width), element, 0.0);
  });
}

static Value lowerConstant(ImplicitLocOpBuilder &b, graph::ConstantOp op) {
  return mapElements(b, op.getType(), {}, [&](ArrayRef<Expr>) {
    Expr index = getLoopIndex(b, 0).convert(b.getI32Type());
    Expr element(b, Expr(0.0).materialize(b, b.getF32Type()));
    for (auto [position, value] : llvm::enumerate(op.getValue().getValues<float>()))
      element = select(equal(index, position), value, element);
    return element;
  });
}

void addPrimitiveLowerings(RewritePatternSet &patterns) {
  addLowering(patterns, lowerElementwise);
  addLowering(patterns, lowerSlice);
  addLowering(patterns, lowerPad);
  addLowering(patterns, lowerConstant);
}

} // namespace kiln
