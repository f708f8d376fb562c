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

/// Gives each thread the same number of tasks, unless those would be too small to pay for a claim.
static Expr chooseRowsPerTask(KernelBuilder &b, Expr rows, int64_t width) {
  // A task takes a few microseconds. With many threads it must take longer, or they would claim
  // tasks faster than the counter can move between their caches.
  constexpr int64_t minElements = 1024, usualElements = 8192, elementsPerThread = 512;
  Expr usualRows = ceilDiv(max(b.getThreads() * elementsPerThread, usualElements), width);
  Expr tasks = b.getThreads() * max(ceilDiv(rows, usualRows * b.getThreads()), 1);
  return max(ceilDiv(rows, tasks), llvm::divideCeil(minElements, width));
}

static void emitRows(KernelBuilder &b, linalg::GenericOp root) {
  RankedTensorType loops = kernel::getLoopType(root);
  int64_t rowRank = kernel::getRowRank(root);
  Expr rows = 1;
  for (int64_t dimension = 0; dimension < rowRank; ++dimension)
    rows = rows * b.getSize(loops, dimension);
  int64_t width = rowRank < loops.getRank() ? graph::getBoundShape(loops).back() : 1;
  Expr rowsPerTask = chooseRowsPerTask(b, rows, width);

  b.forEachTask(ceilDiv(rows, rowsPerTask), [&](Expr task) {
    Expr first = task * rowsPerTask;
    b.loop(first, min(first + rowsPerTask, rows), 1,
           [&](Expr row) { emitRow(b, b.getIndices(loops, rowRank, row)); });
  });
}

/// Several whole cache lines of each row.
static constexpr int64_t maxBandColumns = 128;

/// Gives each task a band of columns, which is narrower than usual if threads would be idle.
static void forEachBand(KernelBuilder &b, Expr columns,
                        function_ref<void(Expr first, Expr end)> body) {
  Expr tasks = roundUp(ceilDiv(columns, maxBandColumns), b.getThreads());
  Expr width = roundUp(ceilDiv(columns, tasks), b.getVectorWidth());
  b.forEachTask(ceilDiv(columns, width),
                [&](Expr task) { body(task * width, min((task + 1) * width, columns)); });
}

/// A band covers too little of each row for the hardware prefetcher to follow.
static void prefetchBand(KernelBuilder &b, RankedTensorType loops, Expr row, const Lanes &lanes) {
  constexpr int64_t rowsAhead = 8;
  for (Value tensor : b.getTensorsShaped(loops)) {
    Pointer ahead = b.getData(tensor) + ((row + rowsAhead) * b.getSize(loops, 1) + lanes.first);
    b.prefetchRow(ahead, lanes.width, /*level=*/2);
  }
}

/// A column reduction. Each task sums one band of columns over all rows, in order.
static void emitColumns(KernelBuilder &b, linalg::GenericOp root) {
  RankedTensorType loops = kernel::getLoopType(root);
  Pointer band = b.allocate(b.getF32Type(), maxBandColumns);
  forEachBand(b, b.getSize(loops, 1), [&](Expr first, Expr end) {
    Pointer accumulators = band + (0 - first);
    b.forEachVector(first, end, [&](const Lanes &lanes) { b.store(accumulators, lanes, 0.0); });
    b.loop(0, b.getSize(loops, 0), 1, [&](Expr row) {
      b.forEachVector(first, end, [&](const Lanes &lanes) {
        prefetchBand(b, loops, row, lanes);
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
  forEachBand(b, columns, [&](Expr first, Expr end) {
    b.loop(0, b.getSize(root.getRows().getType(), 0), 1, [&](Expr row) {
      Expr index = b.load(b.getData(root.getIndices()) + row).convert(b.getIndexType());
      Expr isSkipped = equal(index, root.getSkippedRow().value_or(-1));
      Pointer accumulators = b.getData(root) + index * columns;
      Pointer updates = b.getData(root.getRows()) + row * columns;
      b.forEachVector(first, select(isSkipped, first, end), [&](const Lanes &lanes) {
        Expr sum = b.load(accumulators, lanes), update = b.load(updates, lanes);
        b.store(accumulators, lanes, root.getMaximum() ? max(update, sum) : sum + update);
      });
    });
  });
}

} // namespace kiln::cpu
