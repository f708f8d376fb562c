// Trades memory for time: the backward of a group of ops computes their results again from the
// group's inputs, so that only those inputs stay live from the forward pass. The copies round
// exactly as the originals do, and see the same dropout masks.
#include "dialects/graph/Annotations.h"
#include "passes/Passes.h"

#include "mlir/IR/IRMapping.h"

using namespace mlir;

namespace kiln {

#define GEN_PASS_DEF_RECOMPUTE
#include "passes/Passes.h.inc"

namespace {

int64_t getRecomputeGroup(Operation *op) { return graph::getDecisions(op).getRecompute(); }

/// A result that is used outside its group is kept, because it is another group's input.
bool isRecomputed(Operation *op) {
  int64_t group = getRecomputeGroup(op);
  return group != 0 && !graph::isBackward(op) && llvm::all_of(op->getUsers(), [&](Operation *user) {
           return graph::isBackward(user) || getRecomputeGroup(user) == group;
         });
}

Value recompute(Value value, OpBuilder &builder, IRMapping &copies) {
  Operation *op = value.getDefiningOp();
  if (!copies.contains(value) && isRecomputed(op)) {
    for (Value operand : op->getOperands())
      recompute(operand, builder, copies);
    Operation *copy = builder.clone(*op, copies);
    graph::setLabel(copy, nullptr);
    graph::markBackward(copy);
  }
  return copies.lookupOrDefault(value);
}

struct Recompute : impl::RecomputeBase<Recompute> {
  void runOnOperation() override {
    for (auto entry : getOperation().getOps<graph::EntryOp>()) {
      IRMapping copies;
      for (Operation &op : *entry.getBody()) {
        if (!graph::isBackward(&op))
          continue;
        OpBuilder builder(&op);
        for (OpOperand &operand : op.getOpOperands())
          operand.set(recompute(operand.get(), builder, copies));
      }
    }
  }
};

} // namespace
} // namespace kiln
