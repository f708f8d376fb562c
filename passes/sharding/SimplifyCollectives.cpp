// Tidies what partitioning and differentiation leave: a fan_out has done its work once it has a
// gradient, a rank that wants only its share of a sum need not receive the rest, and a sum can
// travel while other work goes on.
#include "dialects/graph/Annotations.h"
#include "passes/DeadOps.h"
#include "passes/Passes.h"

using namespace mlir;

namespace kiln {

#define GEN_PASS_DEF_SIMPLIFYCOLLECTIVES
#include "passes/Passes.h.inc"

namespace {

void scatterSum(graph::AllSliceOp share) {
  auto sum = share.getInput().getDefiningOp<graph::AllReduceOp>();
  if (!sum || !sum->hasOneUse() || sum.getAxis() != graph::Axis::Tensor)
    return;
  int64_t dimension = share.getDimension(), ranks = graph::getMesh(share).getTensor();
  if (share.getInput().getType().getDimSize(dimension) % ranks != 0)
    return;
  ImplicitLocOpBuilder b(sum.getLoc(), sum);
  auto scatter = graph::ReduceScatterOp::create(b, share.getType(), sum.getInputs()[0],
                                                sum.getAxis(), dimension);
  scatter->setDiscardableAttrs(sum->getDiscardableAttrDictionary());
  graph::setLabel(scatter, nullptr);
  share.replaceAllUsesWith(scatter.getResult());
}

/// Starts the sum of a layer's input gradient before the gradients of that layer's parameters.
void startEarly(graph::AllReduceOp sum) {
  auto product = sum.getInputs()[0].getDefiningOp<graph::MatmulOp>();
  if (!product || !graph::isBackward(product))
    return;
  auto mayFollow = [&](Operation *op) {
    return op->getLoc() == product.getLoc() && !llvm::is_contained(op->getUsers(), product);
  };
  while (mayFollow(product->getPrevNode()))
    product->moveBefore(product->getPrevNode());
  sum->moveAfter(product);
}

struct SimplifyCollectives : impl::SimplifyCollectivesBase<SimplifyCollectives> {
  void runOnOperation() override {
    getOperation().walk([](graph::FanOutOp op) {
      op.replaceAllUsesWith(op.getInput());
      op.erase();
    });
    getOperation().walk(startEarly);
    getOperation().walk(scatterSum);
    eraseDeadOps(getOperation());
  }
};

} // namespace
} // namespace kiln
