// An empty window costs its matmuls nothing, but packing their weights and adding nothing to a
// gradient would still take a pass over memory each.
#include "passes/plan/Schedule.h"

using namespace mlir;

namespace kiln {

using WindowMap = DenseMap<Operation *, graph::RowsAttr>;

static graph::RowsAttr getWindow(Type type) {
  graph::RowsAttr rows = graph::getRows(type);
  return rows && rows.isWindow() ? rows : nullptr;
}

/// The window without whose rows the result does not matter, or null.
static graph::RowsAttr getReasonFor(OpResult result, const WindowMap &idle) {
  if (graph::RowsAttr window = getWindow(result.getType()))
    return window;
  // Whatever updates a tensor in place from a window's rows adds a term for each.
  auto dispatch = cast<kernel::DispatchOp>(result.getOwner());
  if (kernel::getOverwrittenArgument(*dispatch.getBody(), result.getResultNumber())) {
    auto windows = llvm::map_to_vector(dispatch.getOperandTypes(), getWindow);
    llvm::erase(windows, nullptr);
    return windows.empty() ? nullptr : windows[0];
  }
  auto reasons =
      llvm::map_to_vector(result.getUsers(), [&](Operation *user) { return idle.lookup(user); });
  return !reasons.empty() && llvm::all_equal(reasons) ? reasons[0] : nullptr;
}

WindowMap findIdleWindows(graph::EntryOp entry) {
  WindowMap idle;
  for (Operation &op : llvm::reverse(*entry.getBody())) {
    if (!isa<kernel::DispatchOp>(op))
      continue;
    auto reasons = llvm::map_to_vector(op.getResults(),
                                       [&](OpResult result) { return getReasonFor(result, idle); });
    if (!reasons.empty() && llvm::all_equal(reasons))
      idle[&op] = reasons[0];
  }
  return idle;
}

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
