// Marks the attentions that the kernels for tensor cores can compute.
#include "dialects/graph/Annotations.h"
#include "dialects/kernel/GenericAnalysis.h"
#include "passes/Passes.h"

#include "mlir/IR/TypeUtilities.h"

using namespace mlir;

namespace kiln {

#define GEN_PASS_DEF_USETENSORCORES
#include "passes/Passes.h.inc"

namespace {

template <typename Op>
void markIfSupported(Op op, int64_t maxHeadSize) {
  int64_t size = op.getHeads().getSize();
  bool isTf32 = isa_and_present<FloatTF32Type>(graph::getDecisions(op).getPrecision());
  bool isNarrow = !getElementTypeOrSelf(op.getProjections()[0]).isF32();
  if (llvm::is_contained({32, 64, 128}, size) && size <= maxHeadSize &&
      (isNarrow || (isTf32 && size <= 64)))
    op->setAttr(kernel::tensorCoresMark, UnitAttr::get(op.getContext()));
}

struct UseTensorCores : impl::UseTensorCoresBase<UseTensorCores> {
  using Base::Base;

  void runOnOperation() override {
    getOperation().walk([&](graph::AttentionOp op) { markIfSupported(op, maxHeadSize); });
    getOperation().walk([&](graph::AttentionGradOp op) {
      if (!op.modifiesScores())
        markIfSupported(op, maxHeadSize);
    });
  }
};

} // namespace
} // namespace kiln
