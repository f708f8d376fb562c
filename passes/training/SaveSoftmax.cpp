// Attention's gradient needs two sums over each query's keys before it can start. Both follow from
// the forward pass's results, so with those it can take the keys one block at a time.
#include "dialects/graph/Annotations.h"
#include "dialects/kernel/GenericAnalysis.h"
#include "passes/Passes.h"

using namespace mlir;

namespace kiln {

#define GEN_PASS_DEF_SAVESOFTMAX
#include "passes/Passes.h.inc"

namespace {

/// The terms are not compared, since the gradient has its own copy of them.
bool isForwardOf(graph::AttentionOp op, graph::AttentionGradOp gradient) {
  auto describe = [](auto op) {
    return std::tuple(op.getSpans(), op.getMask(), op.getRngKeys(), op.getKey(), op.getHeads(),
                      op.getScaleAttr(), op.getRateAttr(), op.getBuckets());
  };
  return llvm::equal(op.getProjections(), gradient.getProjections()) &&
         describe(op) == describe(gradient);
}

/// Returns the nearest forward pass, which is the copy if the layer is recomputed. If only the
/// projections are recomputed, this adds a forward pass for them.
graph::AttentionOp getForward(graph::AttentionGradOp gradient) {
  for (Operation *op = gradient; op; op = op->getPrevNode())
    if (auto forward = dyn_cast<graph::AttentionOp>(op); forward && isForwardOf(forward, gradient))
      return forward;
  OpBuilder builder(gradient);
  Type result = gradient.getGradient().getType().clone(builder.getF32Type());
  auto forward = graph::AttentionOp::create(
      builder, gradient.getLoc(), result, /*log_sum_exp=*/nullptr, gradient.getProjections(),
      gradient.getSpans(), gradient.getMask(), gradient.getRngKeys(), gradient.getKey(),
      gradient.getPositions(), gradient.getBuckets(), gradient.getQueryTerms(),
      gradient.getKeyTerms(), gradient.getHeads(), gradient.getScaleAttr(), gradient.getRateAttr());
  builder.cloneRegionBefore(gradient.getScoreMod(), forward.getScoreMod(),
                            forward.getScoreMod().end());
  forward->setDiscardableAttrs(gradient->getDiscardableAttrDictionary());
  return forward;
}

graph::AttentionOp addLogSumExp(graph::AttentionOp op) {
  if (op.getLogSumExp())
    return op;
  OpBuilder builder(op);
  RankedTensorType result = op.getResult().getType();
  Type sums =
      graph::getRowsType(graph::getRows(result), op.getHeads().getCount(), builder.getF32Type());
  auto extended = graph::AttentionOp::create(builder, op.getLoc(), TypeRange{result, sums},
                                             op->getOperands(), op.getProperties());
  extended.getScoreMod().takeBody(op.getScoreMod());
  extended->setDiscardableAttrs(op->getDiscardableAttrDictionary());
  op.getResult().replaceAllUsesWith(extended.getResult());
  op.erase();
  return extended;
}

struct SaveSoftmax : impl::SaveSoftmaxBase<SaveSoftmax> {
  void runOnOperation() override {
    getOperation().walk([](graph::AttentionGradOp gradient) {
      graph::AttentionOp forward = addLogSumExp(getForward(gradient));
      gradient.getOutputMutable().assign(kernel::getStored(forward.getResult()));
      gradient.getLogSumExpMutable().assign(forward.getLogSumExp());
    });
  }
};

} // namespace
} // namespace kiln
