// Marks the attentions that the kernels for tensor cores can compute.
#include "dialects/kernel/GenericAnalysis.h"
#include "passes/Passes.h"

#include "mlir/IR/TypeUtilities.h"

using namespace mlir;

namespace kiln {

#define GEN_PASS_DEF_USETENSORCORES
#include "passes/Passes.h.inc"

namespace {

template <typename Op>
void markIfSupported(Op op) {
  if (!getElementTypeOrSelf(op.getProjections()[0]).isF32() &&
      llvm::is_contained({32, 64, 128}, op.getHeads().getSize()))
    op->setAttr(kernel::tensorCoresMark, UnitAttr::get(op.getContext()));
}

struct UseTensorCores : impl::UseTensorCoresBase<UseTensorCores> {
  void runOnOperation() override {
    getOperation().walk(markIfSupported<graph::AttentionOp>);
    getOperation().walk([](graph::AttentionGradOp op) {
      if (!op.modifiesScores())
        markIfSupported(op);
    });
  }
};

} // namespace
} // namespace kiln
