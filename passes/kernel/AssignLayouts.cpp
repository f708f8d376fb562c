// Blocks each matmul for the target's caches, and packs its right operand into the panels that the
// microkernel reads.
#include "dialects/graph/Annotations.h"
#include "passes/Passes.h"

#include "mlir/IR/TypeUtilities.h"

using namespace mlir;

namespace kiln {

#define GEN_PASS_DEF_ASSIGNLAYOUTS
#include "passes/Passes.h.inc"

namespace {

/// The smallest multiple of `unit` that divides `extent` into as few blocks as `limit` would, so
/// that the blocks are balanced.
int64_t getEvenBlock(int64_t extent, int64_t limit, int64_t unit) {
  int64_t blocks = llvm::divideCeil(extent, std::max(limit / unit, int64_t{1}) * unit);
  return llvm::alignTo(llvm::divideCeil(extent, blocks), unit);
}

/// A task multiplies its block of rows by one panel of the right operand after another. Both
/// operands stream from L2, which is cheaper than the extra K blocks that it would take to keep a
/// panel in L1. A panel may use a fifth of L2. The block of rows may use three tenths, and so may
/// the accumulators that are kept between K blocks.
kernel::BlockingAttr chooseBlocking(kernel::MatmulOp matmul, kernel::TargetAttr target) {
  // With fewer rows, the microkernel finishes a panel before the next one has been prefetched.
  constexpr int64_t minRows = 48;
  // This many rows hide the time to load the weights, and more would only crowd the cache.
  constexpr int64_t maxRows = 256;
  kernel::MicrokernelAttr microkernel =
      target.getMicrokernel(getElementTypeOrSelf(matmul.getLhs()));
  graph::DecisionsAttr decisions = graph::getDecisions(matmul);
  SmallVector<int64_t> shape = graph::getBoundShape(matmul.getType());
  int64_t k = graph::getBoundShape(matmul.getLhs().getType())[matmul.getKDimension()];
  int64_t width = target.getTileColumns();
  int64_t panelBytesPerK = width * microkernel.getElement().getIntOrFloatBitWidth() / 8;
  int64_t lhsBytes = microkernel.getLhsElement().getIntOrFloatBitWidth() / 8;
  int64_t cacheBudget = target.getL2() * 3 / 10;

  auto choose = [](int64_t decided, int64_t extent, int64_t limit, int64_t unit) -> int64_t {
    return decided ? llvm::alignTo(std::min(decided, extent), unit)
                   : getEvenBlock(extent, limit, unit);
  };
  int64_t kBlock =
      choose(decisions.getTileDepth(), k,
             std::min(target.getL2() / 5 / panelBytesPerK, cacheBudget / minRows / lhsBytes),
             std::max(microkernel.getKUnit(), decisions.getTileDepth() ? 1 : target.getLanes()));
  int64_t rows =
      choose(decisions.getTileRows(), shape[0], std::min(cacheBudget / kBlock / lhsBytes, maxRows),
             decisions.getTileRows() ? 1 : microkernel.getRows());
  int64_t maxColumns = kBlock < k ? cacheBudget / rows / int64_t{sizeof(float)} : shape[1] + width;
  int64_t columns = choose(decisions.getTileColumns(), shape[1], maxColumns, width);
  return kernel::BlockingAttr::get(matmul.getContext(), rows, columns, kBlock);
}

/// Whether the value is a constant parameter, or a conversion of one.
bool isConstantWeight(Value value, SymbolTable &symbols) {
  Operation *op = value.getDefiningOp();
  if (auto read = dyn_cast<graph::ReadOp>(op)) {
    auto parameter = symbols.lookup<graph::ParameterOp>(read.getGlobal());
    return parameter && parameter.getConstant();
  }
  return !graph::getRows(value.getType()) && op->getNumOperands() > 0 &&
         isConstantWeight(op->getOperand(0), symbols);
}

void packRightOperand(kernel::MatmulOp matmul, kernel::TargetAttr target, bool transient) {
  RankedTensorType source = cast<RankedTensorType>(matmul.getRhs().getType());
  SmallVector<int64_t> shape(source.getShape());
  if (matmul.getTransposeRhs())
    std::swap(shape[0], shape[1]);
  kernel::MicrokernelAttr microkernel = target.getMicrokernel(source.getElementType());
  Type element = transient ? microkernel.getElement() : source.getElementType();
  auto panels =
      kernel::PanelsAttr::get(matmul.getContext(), target.getTileColumns(), microkernel.getGroup(),
                              microkernel.getKUnit(), graph::getRows(source));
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
    SymbolTable symbols(getOperation());
    getOperation().walk([&](kernel::MatmulOp matmul) {
      matmul.setBlockingAttr(chooseBlocking(matmul, target));
      if (graph::getDecisions(matmul).getPacked())
        packRightOperand(matmul, target, transient && !isConstantWeight(matmul.getRhs(), symbols));
    });
  }
};

} // namespace
} // namespace kiln
