// The new ops are those between the replaced op and the one that was before it.
#include "passes/Expand.h"

#include "dialects/graph/Annotations.h"

using namespace mlir;

namespace kiln {

void expand(RewriterBase &rewriter, Operation *op,
            function_ref<SmallVector<Value>(ImplicitLocOpBuilder &)> build) {
  rewriter.setInsertionPoint(op);
  ImplicitLocOpBuilder builder(op->getLoc(), rewriter);
  Operation *before = op->getPrevNode();
  SmallVector<Value> results = build(builder);
  for (Operation *made = op->getPrevNode(); made != before; made = made->getPrevNode()) {
    graph::setDecisions(made, graph::getDecisions(op));
    if (made == results[0].getDefiningOp())
      graph::setLabel(made, graph::getLabel(op));
  }
  rewriter.replaceOp(op, results);
}

void decomposeComposites(ModuleOp module, function_ref<bool(Operation *)> shouldExpand) {
  IRRewriter rewriter(module);
  module.walk([&](graph::Composite op) {
    if (shouldExpand(op))
      expand(rewriter, op, [&](ImplicitLocOpBuilder &builder) { return op.decompose(builder); });
  });
}

} // namespace kiln
