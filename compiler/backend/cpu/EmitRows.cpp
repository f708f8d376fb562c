// Elementwise ops, reductions and scatters. Each reduction belongs to a single task, so the number
// of threads changes no result.
#include "compiler/backend/cpu/Emitters.h"
#include "compiler/backend/loops/Evaluator.h"
#include "dialects/kernel/GenericAnalysis.h"

using namespace mlir;

namespace kiln::cpu {

using loops::Evaluator;

namespace {

/// Computes the values that a kernel has one of for each row. Reductions that do not depend on each
/// other share a loop over the row.
class RowScalars {
public:
  RowScalars(KernelBuilder &builder, Evaluator &row) : b(builder), row(row) {}

  void emit(int64_t rowRank) {
    for (auto op : b.getBody().getOps<linalg::GenericOp>()) {
      bool isReduction = kernel::getIterationKind(op) == kernel::IterationKind::RowReduction;
      bool isPerRow = !isReduction && op.getNumLoops() == rowRank;
      bool waits = llvm::any_of(op->getOperands(), [&](Value v) { return unfinished.contains(v); });
      bool hasOtherLoops =
          isReduction && !pending.empty() &&
          kernel::getLoopType(op).getShape() != kernel::getLoopType(pending[0]).getShape();
      if (hasOtherLoops || (waits && (isReduction || isPerRow)))
        reducePending();
      else if (waits)
        unfinished.insert_range(op->getResults());

      if (isPerRow)
        row.evaluate(op.getResult(0));
      if (isReduction) {
        pending.push_back(op);
        unfinished.insert(op.getResult(0));
      }
    }
    reducePending();
  }

private:
  void reducePending() {
    if (pending.empty())
      return;
    RankedTensorType loops = kernel::getLoopType(pending[0]);
    auto reductions = llvm::map_to_vector(pending, [](linalg::GenericOp op) {
      return Reduction{loops::isSum(op), loops::getNeutral(op)};
    });
    SmallVector<Expr> results =
        b.reduceAll(b.getSize(loops, loops.getRank() - 1), reductions,
                    [&](const Lanes &lanes, ArrayRef<Expr> partials) {
                      Evaluator inLanes = row.at(lanes);
                      SmallVector<Expr> next;
                      for (auto [op, partial] : llvm::zip_equal(pending, partials))
                        next.push_back(inLanes.advance(op, partial));
                      return next;
                    });
    for (auto [op, result] : llvm::zip_equal(pending, results))
      row.define(op.getResult(0), result);
    pending.clear();
    unfinished.clear();
  }

  KernelBuilder &b;
  Evaluator &row;
  SmallVector<linalg::GenericOp> pending;
  /// The results of the pending reductions, and all that is computed from them.
  DenseSet<Value> unfinished;
};

} // namespace

/// Emits the reductions, then one loop over the row for each width of result. Each loop recomputes
/// the elementwise values that it needs, which is cheaper than storing them.
static void emitRow(KernelBuilder &b, ArrayRef<Expr> indices) {
  Evaluator row(b, indices);
  auto rowRank = static_cast<int64_t>(indices.size());
  RowScalars(b, row).emit(rowRank);

  SmallVector<Value> perRow;
  llvm::MapVector<int64_t, SmallVector<Value>> byWidth;
  for (Value result : b.getBody().getTerminator()->getOperands()) {
    ArrayRef<int64_t> shape = cast<RankedTensorType>(result.getType()).getShape();
    (std::ssize(shape) == rowRank ? perRow : byWidth[shape.back()]).push_back(result);
  }
  for (const auto &[width, results] : byWidth)
    b.forEachVector(0, b.getSize(results[0].getType(), rowRank),
                    [&](const Lanes &lanes) { row.at(lanes).store(results); });
  row.store(perRow);
}

static void emitRows(KernelBuilder &b, linalg::GenericOp root) {
  // This is a few microseconds of work, which makes the cost of claiming a task negligible.
  constexpr int64_t elementsPerTask = 8192;
  RankedTensorType loops = kernel::getLoopType(root);
  int64_t rowRank = kernel::getRowRank(root);
  Expr rows = 1;
  for (int64_t dimension = 0; dimension < rowRank; ++dimension)
    rows = rows * b.getSize(loops, dimension);
  int64_t width = rowRank < loops.getRank() ? graph::getBoundShape(loops).back() : 1;
  int64_t rowsPerTask = llvm::divideCeil(elementsPerTask, width);

  b.forEachTask(ceilDiv(rows, rowsPerTask), [&](Expr task) {
    Expr first = task * rowsPerTask;
    b.loop(first, min(first + rowsPerTask, rows), 1,
           [&](Expr row) { emitRow(b, b.getIndices(loops, rowRank, row)); });
  });
}

/// A task that walks down the rows takes a band of this many columns, which is several whole cache
/// lines of each row.
static constexpr int64_t columnsPerTask = 128;

/// A band covers too little of each row for the hardware prefetcher to follow.
static void prefetchBand(KernelBuilder &b, RankedTensorType loops, Expr row, Expr first) {
  constexpr int64_t rowsAhead = 8;
  for (Value tensor : b.getTensorsShaped(loops)) {
    Pointer band = b.getData(tensor) + ((row + rowsAhead) * b.getSize(loops, 1) + first);
    b.prefetchRow(band, columnsPerTask, /*level=*/2);
  }
}

/// A column reduction. Each task sums one band of columns over all rows, in order.
static void emitColumns(KernelBuilder &b, linalg::GenericOp root) {
  RankedTensorType loops = kernel::getLoopType(root);
  Expr columns = b.getSize(loops, 1);
  Pointer band = b.allocate(b.getF32Type(), columnsPerTask);
  b.forEachTask(ceilDiv(columns, columnsPerTask), [&](Expr task) {
    Expr first = task * columnsPerTask;
    Expr end = min(first + columnsPerTask, columns);
    Pointer accumulators = band + (0 - first);
    b.forEachVector(first, end, [&](const Lanes &lanes) { b.store(accumulators, lanes, 0.0); });
    b.loop(0, b.getSize(loops, 0), 1, [&](Expr row) {
      prefetchBand(b, loops, row, first);
      b.forEachVector(first, end, [&](const Lanes &lanes) {
        b.store(accumulators, lanes,
                Evaluator(b, {row}).at(lanes).advance(root, b.load(accumulators, lanes)));
      });
    });
    b.forEachVector(first, end, [&](const Lanes &lanes) {
      Evaluator evaluator = Evaluator(b, {}).at(lanes);
      evaluator.define(root.getResult(0), b.load(accumulators, lanes));
      evaluator.store(b.getBody().getTerminator()->getOperands());
    });
  });
}

void emit(KernelBuilder &b, linalg::GenericOp root) {
  if (kernel::getIterationKind(root) == kernel::IterationKind::ColumnReduction)
    emitColumns(b, root);
  else
    emitRows(b, root);
}

/// Each task handles one band of columns of all rows in order, so equal indices cannot race.
void emit(KernelBuilder &b, graph::ScatterAddOp root) {
  Expr columns = b.getSize(root.getType(), 1);
  b.forEachTask(ceilDiv(columns, columnsPerTask), [&](Expr task) {
    Expr first = task * columnsPerTask;
    b.loop(0, b.getSize(root.getRows().getType(), 0), 1, [&](Expr row) {
      Expr index = b.load(b.getData(root.getIndices()) + row).convert(b.getIndexType());
      Expr isSkipped = equal(index, root.getSkippedRow().value_or(-1));
      Expr end = select(isSkipped, first, min(first + columnsPerTask, columns));
      Pointer accumulators = b.getData(root) + index * columns;
      Pointer updates = b.getData(root.getRows()) + row * columns;
      b.forEachVector(first, end, [&](const Lanes &lanes) {
        Expr sum = b.load(accumulators, lanes), update = b.load(updates, lanes);
        b.store(accumulators, lanes, root.getMaximum() ? max(update, sum) : sum + update);
      });
    });
  });
}

} // namespace kiln::cpu
