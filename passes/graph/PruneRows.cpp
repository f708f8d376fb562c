// Computes only the rows that are read: those that a gather selects, such as [CLS], and those that
// have a label. Working backwards from the reader, each row-wise op whose result has no other use
// moves to the row space of the selected rows. In BERT that is the head and all of the last layer
// after its attention.
#include "dialects/graph/Annotations.h"
#include "dialects/graph/Primitives.h"
#include "passes/Passes.h"

using namespace mlir;

namespace kiln {

#define GEN_PASS_DEF_PRUNEROWS
#include "passes/Passes.h.inc"

namespace {

bool isRowWise(Operation *op, graph::RowsAttr rows) {
  auto candidate = dyn_cast<graph::RowWise>(op);
  return candidate && candidate.isRowWise() && graph::getRows(op->getResult(0).getType()) == rows;
}

/// The reader and the ops that only it depends on, as far back as they are row-wise or accepted by
/// `alsoMoves`.
SetVector<Operation *> findPrunable(Operation *reader, function_ref<bool(Operation *)> alsoMoves) {
  SetVector<Operation *> prunable;
  prunable.insert(reader);
  graph::RowsAttr rows = graph::getRows(reader->getOperand(0).getType());
  for (Operation *op = reader->getPrevNode(); op; op = op->getPrevNode())
    if ((isRowWise(op, rows) || alsoMoves(op)) && !op->use_empty() &&
        llvm::all_of(op->getUsers(), [&](Operation *user) { return prunable.contains(user); }))
      prunable.insert(op);
  return prunable;
}

Value selectRows(ImplicitLocOpBuilder &b, Value whole, Value indices) {
  ArrayRef<int64_t> features = cast<RankedTensorType>(whole.getType()).getShape().drop_front();
  // A gather takes at most a matrix.
  bool isFlattened = features.size() > 1;
  Value table =
      isFlattened ? graph::reshape(b, whole, ShapedType::getNumElements(features)) : whole;
  Value selection = graph::GatherOp::create(
      b, graph::withRows(table.getType(), graph::getRows(indices.getType())), table, indices,
      /*padding_row=*/nullptr);
  return isFlattened ? graph::reshape(b, selection, features) : selection;
}

/// Makes the ops, which are listed from last to first, compute only the rows at `indices`.
void moveToRows(const SetVector<Operation *> &ops, Value indices) {
  graph::RowsAttr rows = graph::getRows(indices.getType());
  DenseMap<Value, Value> selections;
  for (Operation *op : llvm::reverse(ops)) {
    ImplicitLocOpBuilder builder(op->getLoc(), op);
    for (OpOperand &operand : op->getOpOperands()) {
      Value whole = operand.get();
      if (!graph::getRows(whole.getType()) || ops.contains(whole.getDefiningOp()))
        continue;
      Value &selection = selections[whole];
      if (!selection)
        selection = selectRows(builder, whole, indices);
      operand.set(selection);
    }
    for (Value result : op->getResults())
      if (graph::getRows(result.getType()))
        result.setType(graph::withRows(result.getType(), rows));
    graph::setLabel(op, nullptr);
  }
}

/// Hoists a value's definition and its dependencies above `position`, unless they are there
/// already.
void defineBefore(Value value, Operation *position) {
  Operation *definition = value.getDefiningOp();
  if (definition->isBeforeInBlock(position))
    return;
  for (Value operand : definition->getOperands())
    defineBefore(operand, position);
  definition->moveBefore(position);
}

void pruneBeforeSelection(graph::GatherOp selection) {
  // Any other gather, such as that of a convolution's windows, may have more rows than its table.
  graph::RowsAttr all = graph::getRows(selection.getTable().getType());
  graph::RowsAttr selected = graph::getRows(selection.getType());
  if (!all || all.getName() == "sequences" ||
      (selected.getName() != "sequences" && selected.getName() != "labelled"))
    return;
  SetVector<Operation *> prunable = findPrunable(selection, [](Operation *) { return false; });
  prunable.remove(selection);
  if (!prunable.contains(selection.getTable().getDefiningOp()))
    return;
  defineBefore(selection.getIndices(), prunable.back());
  moveToRows(prunable, selection.getIndices());
  selection.replaceAllUsesWith(selection.getTable());
  selection.erase();
}

void pruneBeforeLoss(graph::CrossEntropyOp loss) {
  graph::RowsAttr all = graph::getRows(loss.getLogits().getType());
  SetVector<Operation *> prunable = findPrunable(loss, [&](Operation *op) {
    return isa<graph::InputOp>(op) && op->getResult(0) != loss.getLogits() &&
           llvm::is_contained(op->getUsers(), loss);
  });
  // A sequence without a label is too rare to be worth a second selection.
  if (all.getName() == "sequences" || !llvm::all_of(loss.getOperands(), [&](Value operand) {
        return prunable.contains(operand.getDefiningOp());
      }))
    return;

  auto labelled = graph::RowsAttr::get(loss.getContext(), "labelled", all.getBound());
  auto builder = ImplicitLocOpBuilder::atBlockBegin(loss.getLoc(), loss->getBlock());
  Type indices = graph::getRowsType(labelled, {}, builder.getI32Type());
  moveToRows(prunable, graph::InputOp::create(builder, indices, "labelled_rows"));
}

struct PruneRows : impl::PruneRowsBase<PruneRows> {
  void runOnOperation() override {
    getOperation().walk(pruneBeforeSelection);
    getOperation().walk(pruneBeforeLoss);
  }
};

} // namespace
} // namespace kiln
