// Computes only the rows that have a label. From the loss backwards, each op that works row by row
// and whose result nothing else needs moves to the row space "labelled". In BERT that is the head
// and all of the last layer after its attention.
#include "dialects/graph/Annotations.h"
#include "passes/Passes.h"

using namespace mlir;

namespace kiln {

#define GEN_PASS_DEF_PRUNEROWS
#include "passes/Passes.h.inc"

namespace {

/// The loss, and what serves it alone: row-wise ops, and the inputs that hold its labels.
SetVector<Operation *> findPrunable(graph::CrossEntropyOp loss) {
  SetVector<Operation *> prunable;
  prunable.insert(loss);
  for (Operation *op = loss->getPrevNode(); op; op = op->getPrevNode()) {
    bool holdsLabels = isa<graph::InputOp>(op) && op->getResult(0) != loss.getLogits() &&
                       llvm::is_contained(op->getUsers(), loss);
    if ((holdsLabels || isa<graph::RowWise>(op)) && !op->use_empty() &&
        llvm::all_of(op->getUsers(), [&](Operation *user) { return prunable.contains(user); }))
      prunable.insert(op);
  }
  return prunable;
}

void pruneRows(graph::CrossEntropyOp loss) {
  SetVector<Operation *> prunable = findPrunable(loss);
  if (!prunable.contains(loss.getLogits().getDefiningOp()) ||
      !prunable.contains(loss.getLabels().getDefiningOp()) ||
      !prunable.contains(loss.getWeights().getDefiningOp()))
    return;

  int64_t bound = graph::getRows(loss.getLogits().getType()).getBound();
  auto labelled = graph::RowsAttr::get(loss.getContext(), "labelled", bound);
  auto builder = ImplicitLocOpBuilder::atBlockBegin(loss.getLoc(), loss->getBlock());
  Value indices = graph::InputOp::create(
      builder, graph::getRowsType(labelled, {}, builder.getI32Type()), "labelled_rows");

  DenseMap<Value, Value> selections;
  for (Operation *op : llvm::reverse(prunable)) {
    builder.setInsertionPoint(op);
    builder.setLoc(op->getLoc());
    for (OpOperand &operand : op->getOpOperands()) {
      Value whole = operand.get();
      if (!graph::getRows(whole.getType()) || prunable.contains(whole.getDefiningOp()))
        continue;
      Value &selection = selections[whole];
      if (!selection)
        selection = graph::GatherOp::create(builder, graph::withRows(whole.getType(), labelled),
                                            whole, indices, /*padding_row=*/nullptr);
      operand.set(selection);
    }
    for (Value result : op->getResults())
      if (graph::getRows(result.getType()))
        result.setType(graph::withRows(result.getType(), labelled));
    graph::setLabel(op, nullptr);
  }
}

struct PruneRows : impl::PruneRowsBase<PruneRows> {
  void runOnOperation() override { getOperation().walk(pruneRows); }
};

} // namespace
} // namespace kiln
