// Blocks each matmul for the target's caches, and packs its right operand into the panels that the
// register tile reads.
#include "dialects/graph/Annotations.h"
#include "passes/Passes.h"

#include "mlir/IR/TypeUtilities.h"

using namespace mlir;

namespace kiln {

#define GEN_PASS_DEF_ASSIGNLAYOUTS
#include "passes/Passes.h.inc"

namespace {

/// The least multiple of `unit` that cuts `extent` into as few blocks as `limit` does.
int64_t getEvenBlock(int64_t extent, int64_t limit, int64_t unit) {
  int64_t blocks = llvm::divideCeil(extent, std::max(limit / unit, int64_t{1}) * unit);
  return llvm::alignTo(llvm::divideCeil(extent, blocks), unit);
}

/// A task keeps one panel of the right operand in half of L1 while the tiles of its rows pass it.
/// Those rows take a fifth of L2 and the task's sums three fifths, which leaves room for the
/// panels on their way.
kernel::BlockingAttr chooseBlocking(kernel::MatmulOp matmul, kernel::TargetAttr target) {
  // Below this depth, loading and storing the sums costs more than a panel in L2 does.
  constexpr int64_t leastDepth = 256;
  graph::DecisionsAttr decisions = graph::getDecisions(matmul);
  SmallVector<int64_t> shape = graph::getBoundShape(matmul.getType());
  int64_t wholeDepth = graph::getBoundShape(matmul.getLhs().getType())[matmul.getDepthDimension()];
  int64_t bytes =
      target.getTileElement(getElementTypeOrSelf(matmul.getLhs())).getIntOrFloatBitWidth() / 8;

  auto choose = [](int64_t decided, int64_t extent, int64_t limit, int64_t unit) -> int64_t {
    return decided ? llvm::alignTo(std::min(decided, extent), unit)
                   : getEvenBlock(extent, limit, unit);
  };
  int64_t depth = choose(decisions.getTileDepth(), wholeDepth,
                         std::max(leastDepth, target.getL1() / 2 / target.getTileColumns() / bytes),
                         kernel::PanelsAttr::depthMultiple);
  int64_t rows = choose(decisions.getTileRows(), shape[0],
                        target.getL2() / 5 / std::max(depth, leastDepth) / bytes, 1);
  int64_t columns = choose(decisions.getTileColumns(), shape[1],
                           target.getL2() * 3 / 5 / rows / sizeof(float), target.getTileColumns());
  return kernel::BlockingAttr::get(matmul.getContext(), rows, columns, depth);
}

void packRightOperand(kernel::MatmulOp matmul, kernel::TargetAttr target, bool transient) {
  RankedTensorType source = cast<RankedTensorType>(matmul.getRhs().getType());
  SmallVector<int64_t> shape(source.getShape());
  if (matmul.getTransposeRhs())
    std::swap(shape[0], shape[1]);
  Type element = source.getElementType();
  if (transient)
    element = target.getTileElement(element);
  auto panels = kernel::PanelsAttr::get(matmul.getContext(), target.getTileColumns(),
                                        target.getTileGroup(element), graph::getRows(source));
  ImplicitLocOpBuilder builder(matmul.getLoc(), matmul);
  matmul.getRhsMutable().set(kernel::PackOp::create(builder,
                                                    RankedTensorType::get(shape, element, panels),
                                                    matmul.getRhs(), matmul.getTransposeRhs()));
  matmul.setTransposeRhs(false);
}

struct AssignLayouts : impl::AssignLayoutsBase<AssignLayouts> {
  using Base::Base;

  void runOnOperation() override {
    auto target = kernel::TargetAttr::lookup(getOperation());
    if (!target) {
      getOperation().emitError() << "the module has no " << kernel::TargetAttr::attributeName;
      return signalPassFailure();
    }
    getOperation().walk([&](kernel::MatmulOp matmul) {
      matmul.setBlockingAttr(chooseBlocking(matmul, target));
      if (graph::getDecisions(matmul).getPacked())
        packRightOperand(matmul, target, transient);
    });
  }
};

} // namespace
} // namespace kiln
