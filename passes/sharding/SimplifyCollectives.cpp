// Simplifies the collectives that partitioning and differentiation leave. A fan_out is an identity
// that only matters for its gradient rule, so it is removed. An all-reduce of which each rank uses
// only its own shard becomes a reduce-scatter. Other all-reduces start early, to overlap with
// computation.
#include "dialects/graph/Annotations.h"
#include "passes/DeadOps.h"
#include "passes/Passes.h"

using namespace mlir;

namespace kiln {

#define GEN_PASS_DEF_SIMPLIFYCOLLECTIVES
#include "passes/Passes.h.inc"

namespace {

void formReduceScatter(graph::AllSliceOp shard) {
  auto sum = shard.getInput().getDefiningOp<graph::AllReduceOp>();
  if (!sum || !sum->hasOneUse() || sum.getAxis() != graph::Axis::Tensor)
    return;
  int64_t dimension = shard.getDimension(), ranks = graph::getMesh(shard).getTensor();
  if (shard.getInput().getType().getDimSize(dimension) % ranks != 0)
    return;
  ImplicitLocOpBuilder b(sum.getLoc(), sum);
  auto scatter = graph::ReduceScatterOp::create(b, shard.getType(), sum.getInputs()[0],
                                                sum.getAxis(), dimension);
  scatter->setDiscardableAttrs(sum->getDiscardableAttrDictionary());
  graph::setLabel(scatter, nullptr);
  shard.replaceAllUsesWith(scatter.getResult());
}

/// Moves a layer's input gradient and its all-reduce ahead of the gradients of that layer's
/// parameters.
void startEarly(graph::AllReduceOp sum) {
  auto matmul = sum.getInputs()[0].getDefiningOp<graph::MatmulOp>();
  if (!matmul || !graph::isBackward(matmul))
    return;
  auto mayFollow = [&](Operation *op) {
    return op->getLoc() == matmul.getLoc() && !llvm::is_contained(op->getUsers(), matmul);
  };
  while (mayFollow(matmul->getPrevNode()))
    matmul->moveBefore(matmul->getPrevNode());
  sum->moveAfter(matmul);
}

struct SimplifyCollectives : impl::SimplifyCollectivesBase<SimplifyCollectives> {
  void runOnOperation() override {
    getOperation().walk([](graph::FanOutOp op) {
      op.replaceAllUsesWith(op.getInput());
      op.erase();
    });
    getOperation().walk(startEarly);
    getOperation().walk(formReduceScatter);
    eraseDeadOps(getOperation());
  }
};

} // namespace
} // namespace kiln
