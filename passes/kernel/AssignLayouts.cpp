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

/// The tiles of a task's rows pass one panel of the right operand after another. Both stream from
/// L2, which costs less than the turns that would keep a panel in L1. A panel takes up to a fifth
/// of L2, and the rows and the sums that wait for another turn three tenths each.
kernel::BlockingAttr chooseBlocking(kernel::MatmulOp matmul, kernel::TargetAttr target) {
  // With fewer, a panel is used up before the next one has arrived.
  constexpr int64_t leastRows = 48;
  // Beyond this, reading the weights is hidden, and more rows only crowd the cache.
  constexpr int64_t mostRows = 256;
  kernel::TileAttr tile = target.getTile(getElementTypeOrSelf(matmul.getLhs()));
  graph::DecisionsAttr decisions = graph::getDecisions(matmul);
  SmallVector<int64_t> shape = graph::getBoundShape(matmul.getType());
  int64_t wholeDepth = graph::getBoundShape(matmul.getLhs().getType())[matmul.getDepthDimension()];
  int64_t width = target.getTileColumns();
  int64_t stepBytes = width * tile.getElement().getIntOrFloatBitWidth() / 8;
  int64_t lhsBytes = tile.getLhsElement().getIntOrFloatBitWidth() / 8;
  int64_t room = target.getL2() * 3 / 10;

  auto choose = [](int64_t decided, int64_t extent, int64_t limit, int64_t unit) -> int64_t {
    return decided ? llvm::alignTo(std::min(decided, extent), unit)
                   : getEvenBlock(extent, limit, unit);
  };
  int64_t depth =
      choose(decisions.getTileDepth(), wholeDepth,
             std::min(target.getL2() / 5 / stepBytes, room / leastRows / lhsBytes),
             std::max(tile.getDepthUnit(), decisions.getTileDepth() ? 1 : target.getLanes()));
  int64_t rows =
      choose(decisions.getTileRows(), shape[0], std::min(room / depth / lhsBytes, mostRows),
             decisions.getTileRows() ? 1 : tile.getRows());
  int64_t mostColumns =
      depth < wholeDepth ? room / rows / int64_t{sizeof(float)} : shape[1] + width;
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
