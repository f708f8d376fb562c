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

/// The constant parameter that the value is, or is converted from. Null for any other value.
graph::ParameterOp findConstantWeight(Value value, SymbolTable &symbols) {
  Operation *op = value.getDefiningOp();
  if (auto read = dyn_cast<graph::ReadOp>(op)) {
    auto parameter = symbols.lookup<graph::ParameterOp>(read.getGlobal());
    return parameter && parameter.getConstant() ? parameter : nullptr;
  }
  if (graph::getRows(value.getType()) || op->getNumOperands() == 0)
    return nullptr;
  return findConstantWeight(op->getOperand(0), symbols);
}

class OperandPacker {
public:
  OperandPacker(ModuleOp module, kernel::TargetAttr target, bool transient)
      : symbols(module), target(target), transient(transient) {}

  void packRightOperand(kernel::MatmulOp matmul) {
    ImplicitLocOpBuilder builder(matmul.getLoc(), matmul);
    Value rhs = matmul.getRhs();
    bool transpose = matmul.getTransposeRhs();
    graph::ParameterOp constant = findConstantWeight(rhs, symbols);
    if (!constant) {
      rhs = pack(builder, rhs, transpose, transient);
    } else if (transpose == firstUses.try_emplace(constant, transpose).first->second ||
               !canTransposePanels(rhs)) {
      rhs = pack(builder, rhs, transpose, /*widen=*/false);
    } else {
      // The backward pass multiplies with the transpose. Storing that as well would double the
      // memory of the frozen weights, so it is made from the stored panels when it is needed.
      rhs = pack(builder, rhs, !transpose, /*widen=*/false);
      rhs = pack(builder, rhs, /*transpose=*/true, /*widen=*/true);
    }
    matmul.getRhsMutable().set(rhs);
    matmul.setTransposeRhs(false);
  }

private:
  kernel::PanelsAttr getLayout(Value source, bool widen) const {
    auto toPanels = [&](auto layout) {
      return kernel::PanelsAttr::get(source.getContext(), target.getTileColumns(),
                                     layout.getGroup(), layout.getKUnit(),
                                     graph::getRows(source.getType()));
    };
    Type element = getElementTypeOrSelf(source);
    return widen ? toPanels(target.getMicrokernel(element))
                 : toPanels(target.getWeightLayout(element));
  }

  bool canTransposePanels(Value weight) const {
    return getLayout(weight, /*widen=*/false).isTransposable();
  }

  /// With `widen` the panels have the type and the layout that the microkernel reads. Otherwise
  /// they have the source's type, and the layout in which weights are stored.
  Value pack(ImplicitLocOpBuilder &builder, Value source, bool transpose, bool widen) const {
    SmallVector<int64_t> shape(cast<RankedTensorType>(source.getType()).getShape());
    if (transpose)
      std::swap(shape[0], shape[1]);
    Type element = getElementTypeOrSelf(source);
    if (widen)
      element = target.getMicrokernel(element).getElement();
    return kernel::PackOp::create(builder,
                                  RankedTensorType::get(shape, element, getLayout(source, widen)),
                                  source, transpose);
  }

  SymbolTable symbols;
  kernel::TargetAttr target;
  bool transient;
  /// Whether the first matmul that reads each constant weight transposes it.
  DenseMap<graph::ParameterOp, bool> firstUses;
};

struct AssignLayouts : impl::AssignLayoutsBase<AssignLayouts> {
  using Base::Base;

  void runOnOperation() override {
    auto target = kernel::TargetAttr::lookup(getOperation());
    if (!target) {
      getOperation().emitError() << "the module has no " << kernel::TargetAttr::attributeName;
      return signalPassFailure();
    }
    OperandPacker packer(getOperation(), target, transient);
    getOperation().walk([&](kernel::MatmulOp matmul) {
      matmul.setBlockingAttr(chooseBlocking(matmul, target));
      if (graph::getDecisions(matmul).getPacked())
        packer.packRightOperand(matmul);
    });
  }
};

} // namespace
} // namespace kiln
