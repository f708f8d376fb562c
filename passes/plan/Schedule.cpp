// Finds skippable launches, and places waits. A matmul on an empty window costs nothing, but
// packing its weight and adding zero to its gradient would each still take a pass over memory.
#include "passes/plan/Schedule.h"

using namespace mlir;

namespace kiln {

using WindowMap = DenseMap<Operation *, graph::RowsAttr>;

static graph::RowsAttr getWindow(Type type) {
  graph::RowsAttr rows = graph::getRows(type);
  return rows && rows.isWindow() ? rows : nullptr;
}

/// Whether the operand's buffer becomes that of one of its user's results.
static bool isOverwritten(OpOperand &use) {
  auto dispatch = dyn_cast<kernel::DispatchOp>(use.getOwner());
  return dispatch && llvm::any_of(llvm::seq(dispatch.getNumResults()), [&](unsigned index) {
           Block &body = *dispatch.getBody();
           return kernel::getOverwrittenArgument(body, index) ==
                  body.getArgument(use.getOperandNumber());
         });
}

/// The window whose being empty makes this result unnecessary, or null.
static graph::RowsAttr findGuardingWindow(OpResult result, const WindowMap &skippable) {
  if (graph::RowsAttr window = getWindow(result.getType()))
    return window;
  // An in-place update from a window adds one term for each row, so an empty window changes
  // nothing.
  auto dispatch = cast<kernel::DispatchOp>(result.getOwner());
  if (kernel::getOverwrittenArgument(*dispatch.getBody(), result.getResultNumber())) {
    auto windows = llvm::map_to_vector(dispatch.getOperandTypes(), getWindow);
    llvm::erase(windows, nullptr);
    return windows.empty() ? nullptr : windows[0];
  }
  // The start of such updates is their result if all of them are skipped.
  if (llvm::any_of(result.getUses(), isOverwritten))
    return nullptr;
  auto guards = llvm::map_to_vector(result.getUsers(),
                                    [&](Operation *user) { return skippable.lookup(user); });
  return !guards.empty() && llvm::all_equal(guards) ? guards[0] : nullptr;
}

WindowMap findSkippableDispatches(graph::EntryOp entry) {
  WindowMap skippable;
  for (Operation &op : llvm::reverse(*entry.getBody())) {
    if (!isa<kernel::DispatchOp>(op))
      continue;
    auto guards = llvm::map_to_vector(
        op.getResults(), [&](OpResult result) { return findGuardingWindow(result, skippable); });
    if (!guards.empty() && llvm::all_equal(guards))
      skippable[&op] = guards[0];
  }
  return skippable;
}

static bool holdsArena(Operation *op) {
  return isa<plan::CollectiveOp>(op) && llvm::any_of(op->getOperands(), [](Value buffer) {
           return buffer.getDefiningOp<plan::AllocOp>();
         });
}

/// A collective may stay in flight until its result is used. One that holds arena memory must also
/// end before the next such one starts, so that a series of them needs the memory of only two.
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
