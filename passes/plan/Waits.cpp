// A collective may travel until its result is used. One that holds working memory also ends before
// the next such starts, so that a run of them needs the memory of two and not of all.
#include "passes/plan/Waits.h"

using namespace mlir;

namespace kiln {

static bool holdsArena(Operation *op) {
  return isa<plan::CollectiveOp>(op) && llvm::any_of(op->getOperands(), [](Value buffer) {
           return buffer.getDefiningOp<plan::AllocOp>();
         });
}

static bool mustEndBefore(plan::CollectiveOp start, Operation *step) {
  auto isResult = [&](Value buffer) { return llvm::is_contained(start.getOutputs(), buffer); };
  return llvm::any_of(step->getOperands(), isResult) || (holdsArena(start) && holdsArena(step));
}

void insertWaits(plan::EntryOp entry) {
  Block *body = entry.getBody();
  for (plan::CollectiveOp start : llvm::to_vector(entry.getOps<plan::CollectiveOp>())) {
    auto position = std::find_if(std::next(start->getIterator()), body->end(),
                                 [&](Operation &step) { return mustEndBefore(start, &step); });
    cast<plan::CollectiveOp>(OpBuilder(body, position).clone(*start)).setWait(true);
  }
}

} // namespace kiln
