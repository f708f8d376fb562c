// Expands the composites that inherit all their rules, so that the later passes see only primitives
// and ops with rules of their own. It then folds the primitives that undo each other.
#include "dialects/graph/Annotations.h"
#include "passes/DeadOps.h"
#include "passes/Expand.h"
#include "passes/Passes.h"

using namespace mlir;

namespace kiln {

#define GEN_PASS_DEF_DECOMPOSE
#include "passes/Passes.h.inc"

namespace {

/// An op's operands are folded before it, so one walk is enough.
void foldPrimitives(graph::EntryOp entry) {
  for (Operation &op : *entry.getBody()) {
    SmallVector<OpFoldResult> folded;
    if (isa<graph::GraphDialect>(op.getDialect()) && succeeded(op.fold(folded)) && !folded.empty())
      op.getResult(0).replaceAllUsesWith(cast<Value>(folded[0]));
  }
}

struct Decompose : impl::DecomposeBase<Decompose> {
  using Base::Base;

  void runOnOperation() override {
    decomposeComposites(getOperation(), [&](Operation *op) {
      return !isa<graph::Differentiable>(op) || (overrides && !isa<graph::Loss>(op));
    });
    getOperation().walk(foldPrimitives);
    eraseDeadOps(getOperation());
  }
};

} // namespace
} // namespace kiln
