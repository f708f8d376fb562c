// Tidies what partitioning and differentiation leave: a fan_out has done its work once it has a
// gradient, and a rank that wants only its share of a sum need not receive the rest.
#include "dialects/graph/Annotations.h"
#include "passes/DeadOps.h"
#include "passes/Passes.h"

using namespace mlir;

namespace kiln {

#define GEN_PASS_DEF_SIMPLIFYCOLLECTIVES
#include "passes/Passes.h.inc"

namespace {

void scatterSum(graph::ShareOp share) {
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

struct SimplifyCollectives : impl::SimplifyCollectivesBase<SimplifyCollectives> {
  void runOnOperation() override {
    getOperation().walk([](graph::FanOutOp op) {
      op.replaceAllUsesWith(op.getInput());
      op.erase();
    });
    getOperation().walk(scatterSum);
    eraseDeadOps(getOperation());
  }
};

} // namespace
} // namespace kiln
