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

/// The tiles of a task's rows pass one panel of the right operand after another. Where a panel of a
/// useful depth fits half of L1, it is kept there. A wider one streams from L2 in any case, so it
/// takes a fifth of that, and many sums need only one turn. The rows, and the sums that wait
/// for another turn, share what is left of L2.
kernel::BlockingAttr chooseBlocking(kernel::MatmulOp matmul, kernel::TargetAttr target) {
  // Below this depth, loading and storing the sums costs more than a panel in L2 does.
  constexpr int64_t leastDepth = 256;
  // Beyond this, reading the weights is hidden, and more rows only crowd the cache.
  constexpr int64_t mostRows = 256;
  kernel::TileAttr tile = target.getTile(getElementTypeOrSelf(matmul.getLhs()));
  graph::DecisionsAttr decisions = graph::getDecisions(matmul);
  SmallVector<int64_t> shape = graph::getBoundShape(matmul.getType());
  int64_t wholeDepth = graph::getBoundShape(matmul.getLhs().getType())[matmul.getDepthDimension()];
  int64_t width = target.getTileColumns();
  int64_t stepBytes = width * tile.getElement().getIntOrFloatBitWidth() / 8;
  bool staysInL1 = leastDepth * width * int64_t{sizeof(float)} <= target.getL1() / 2;
  int64_t roomForRows = target.getL2() * (staysInL1 ? 2 : 3) / 10;
  int64_t roomForSums = target.getL2() * (staysInL1 ? 6 : 3) / 10;

  auto choose = [](int64_t decided, int64_t extent, int64_t limit, int64_t unit) -> int64_t {
    return decided ? llvm::alignTo(std::min(decided, extent), unit)
                   : getEvenBlock(extent, limit, unit);
  };
  int64_t depth =
      choose(decisions.getTileDepth(), wholeDepth,
             (staysInL1 ? target.getL1() / 2 : target.getL2() / 5) / stepBytes,
             std::max(tile.getDepthUnit(), decisions.getTileDepth() ? 1 : target.getLanes()));
  int64_t rowBytes = depth * tile.getLhsElement().getIntOrFloatBitWidth() / 8;
  int64_t rows =
      choose(decisions.getTileRows(), shape[0], std::min(roomForRows / rowBytes, mostRows),
             decisions.getTileRows() ? 1 : tile.getRows());
  int64_t mostColumns =
      depth < wholeDepth ? roomForSums / rows / int64_t{sizeof(float)} : shape[1] + width;
  int64_t columns = choose(decisions.getTileColumns(), shape[1], mostColumns, width);
  return kernel::BlockingAttr::get(matmul.getContext(), rows, columns, depth);
}

void packRightOperand(kernel::MatmulOp matmul, kernel::TargetAttr target, bool transient) {
  RankedTensorType source = cast<RankedTensorType>(matmul.getRhs().getType());
  SmallVector<int64_t> shape(source.getShape());
  if (matmul.getTransposeRhs())
    std::swap(shape[0], shape[1]);
  kernel::TileAttr tile = target.getTile(source.getElementType());
  Type element = transient ? tile.getElement() : source.getElementType();
  auto panels =
      kernel::PanelsAttr::get(matmul.getContext(), target.getTileColumns(), tile.getGroup(),
                              tile.getDepthUnit(), graph::getRows(source));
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
