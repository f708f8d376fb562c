// A matmul with its epilogue. A task owns a block of the result, so threads share no sum and meet
// only at the end of the launch.
#include "compiler/backend/cpu/Emitters.h"
#include "compiler/backend/cpu/Gemm.h"
#include "compiler/backend/cpu/LeftOperand.h"
#include "compiler/backend/loops/Evaluator.h"

#include "mlir/IR/TypeUtilities.h"

using namespace mlir;

namespace kiln::cpu {
namespace {

using loops::Evaluator;

/// The `index`-th of `parts` ranges, as equal as can be, that cover `extent`.
Range getChunk(Expr extent, Expr index, Expr parts) {
  Expr first = index * extent / parts;
  return {first, (index + 1) * extent / parts - first};
}

struct Task {
  Range rows;
  Range columns;
  /// Where the task starts that this thread is likely to take next.
  Expr nextColumn;
};

class MatmulEmitter {
public:
  MatmulEmitter(KernelBuilder &builder, kernel::MatmulOp op)
      : b(builder), op(op), blocking(op.getBlockingAttr()),
        microkernel(b.getTarget().getMicrokernel(getElementTypeOrSelf(op.getLhs()))),
        width(b.getTarget().getTileColumns()),
        k(roundUp(b.getSize(op.getLhs().getType(), op.getKDimension()), microkernel.getKUnit())),
        hasManyKBlocks(graph::getBoundShape(op.getLhs().getType())[op.getKDimension()] >
                       blocking.getK()),
        left(b, op, microkernel),
        accumulators(RowBlock::allocate(b, microkernel.getAccumulatorElement(),
                                        hasManyKBlocks ? blocking.getRows() : microkernel.getRows(),
                                        hasManyKBlocks ? blocking.getColumns() : width)) {}

  void emitTasks() {
    Expr rows = b.getSize(op.getType(), 0);
    Expr columns = b.getSize(op.getType(), 1);
    Expr panels = ceilDiv(columns, width);
    // Blocks hold whole tiles, if their size allows.
    int64_t unit = blocking.getRows() % microkernel.getRows() == 0 ? microkernel.getRows() : 1;
    Expr rowBlocks = max(ceilDiv(rows, blocking.getRows()), 1);
    // The blocks are cut finer until every thread has as many tasks. Finer columns read the rows
    // again, and finer rows read the weights again, which adds little where there are many rows or
    // few weights.
    Expr splitsRows = select(1 < panels, 2 * b.getThreads(), 0) < rowBlocks;
    rowBlocks = select(splitsRows, roundUp(rowBlocks, b.getThreads()), rowBlocks);
    Expr minTasks = rowBlocks * ceilDiv(columns, blocking.getColumns());
    Expr columnBlocks = min(ceilDiv(roundUp(minTasks, b.getThreads()), rowBlocks), panels);

    // Consecutive tasks share their columns, whose weights then come from the cache.
    b.forEachTask(rowBlocks * columnBlocks, [&](Expr task) {
      Range taskTiles = getChunk(ceilDiv(rows, unit), task % rowBlocks, rowBlocks);
      Expr firstRow = taskTiles.first * unit;
      Range taskRows{firstRow, min(taskTiles.count * unit, rows - firstRow)};
      auto getColumns = [&](Expr number) {
        Range chunk = getChunk(panels, number / rowBlocks % columnBlocks, columnBlocks);
        return Range{chunk.first * width, chunk.count * width};
      };
      emitTask({taskRows, getColumns(task), getColumns(task + b.getThreads()).first});
    });
  }

private:
  void emitTask(const Task &task) {
    // An empty sum still takes one turn, which writes its zeros.
    b.loop(0, max(k, 1), blocking.getK(), [&](Expr first) {
      Range kBlock{first, min(k - first, blocking.getK())};
      RowBlock lhs = left.get(task.rows, kBlock);
      b.loop(task.columns.first, task.columns.first + task.columns.count, width,
             [&](Expr column) { emitPanel(task, lhs, kBlock, column); });
    });
  }

  /// The epilogue follows each tile, so its loads and stores overlap the next one's arithmetic.
  void emitPanel(const Task &task, const RowBlock &lhs, Range kBlock, Expr column) {
    Range rows = task.rows, columns = task.columns;
    Range panelColumns{column, width};
    if (op.getType().getDimSize(1) % width != 0)
      panelColumns.count = min(b.getSize(op.getType(), 1) - column, width);
    Gemm gemm{microkernel,  lhs,        getPanel(kBlock, panelColumns),
              accumulators, rows.count, panelColumns.count,
              kBlock.count};
    gemm.accumulate = kBlock.first;
    Expr isLastKBlock = hasManyKBlocks ? k - 1 < kBlock.first + kBlock.count : 1;
    std::optional<Pointer> upcoming = getUpcoming(task, kBlock, column, isLastKBlock);

    forEachMicrokernelCall(b, microkernel, rows.count, [&](const MicrokernelCall &call) {
      // Each call prefetches for the next, which takes the next rows or starts the next panel.
      Expr staysInPanel = call.number + 1 < call.count;
      Range next{select(staysInPanel, call.rows.first + call.rows.count, 0), call.rows.count};
      Expr nextColumn = column + select(staysInPanel, 0, width);
      if (hasManyKBlocks) {
        gemm.accumulators = accumulators.from(call.rows.first, column - columns.first);
        prefetchAccumulators(accumulators.from(next.first, nextColumn - columns.first));
      }
      SmallVector<PrefetchHint> hints = getEpilogueHints(
          {rows.first + next.first, select(isLastKBlock, next.count, 0)}, nextColumn);
      if (left.isInPlace()) {
        Expr unread = select(equal(nextColumn, columns.first), next.count, 0);
        hints.push_back({lhs.row(next.first), lhs.stride, unread, kBlock.count, blocking.getK()});
      }
      callMicrokernel(b, gemm, call, upcoming, hints);
      Range results{rows.first + call.rows.first, call.rows.count};
      b.when(isLastKBlock, [&] { emitEpilogue(gemm.accumulators, results, panelColumns); });
    });
  }

  /// A tile starts by loading its sums, and can do nothing until they arrive.
  void prefetchAccumulators(const RowBlock &next) {
    for (int64_t row = 0; row < microkernel.getRows(); ++row)
      b.prefetchRow(next.row(row), width, /*level=*/1);
  }

  /// This part of each tensor of the result's shape that the epilogue reads or writes.
  SmallVector<PrefetchHint> getEpilogueHints(Range rows, Expr column) {
    Expr stride = b.getSize(op.getType(), 1);
    return llvm::map_to_vector(b.getTensorsShaped(op.getType()), [&](Value tensor) {
      return PrefetchHint{b.getData(tensor) + (rows.first * stride + column), stride, rows.count,
                          width, width};
    });
  }

  /// The panel where it lies, if the tile can read it there, or else a copy.
  Panels getPanel(Range kBlock, Range columns) {
    Value rhs = op.getRhs();
    bool isPacked = kernel::getPanels(rhs.getType()) != nullptr;
    if (isPacked && getElementTypeOrSelf(rhs) == microkernel.getElement())
      return Panels::of(b, rhs).from(kBlock.first, columns.first);

    Panels copy = Panels::allocate(b, microkernel, blocking.getK(), width);
    if (isPacked) {
      Matrix narrow{Panels::of(b, rhs).at(0, columns.first), width, k, width};
      stage(b, narrow, kBlock, {0, columns.count}, copy);
    } else {
      stage(b, Matrix::of(b, rhs, op.getTransposeRhs()), kBlock, columns, copy);
    }
    return copy;
  }

  /// The packed panel that the thread reads after this one.
  std::optional<Pointer> getUpcoming(const Task &task, Range kBlock, Expr column,
                                     Expr isLastKBlock) {
    if (!kernel::getPanels(op.getRhs().getType()))
      return std::nullopt;
    Expr staysInKBlock = column + width < task.columns.first + task.columns.count;
    Expr nextK = select(isLastKBlock, 0, kBlock.first + kBlock.count);
    Expr nextColumn = select(isLastKBlock, task.nextColumn, task.columns.first);
    return Panels::of(b, op.getRhs())
        .at(select(staysInKBlock, kBlock.first, nextK),
            select(staysInKBlock, column + width, nextColumn));
  }

  void emitEpilogue(const RowBlock &finished, Range rows, Range columns) {
    b.loop(0, rows.count, 1, [&](Expr offset) {
      Evaluator onRow(b, {rows.first + offset});
      b.forEachVector(0, columns.count, [&](const Lanes &inTile) {
        Lanes lanes = b.getLanes(columns.first + inTile.first, inTile.width);
        lanes.mask = inTile.mask;
        Evaluator evaluator = onRow.at(lanes);
        evaluator.define(op, b.load(finished.row(offset), inTile).convert(b.getF32Type()));
        evaluator.store(b.getBody().getTerminator()->getOperands());
      });
    });
  }

  KernelBuilder &b;
  kernel::MatmulOp op;
  kernel::BlockingAttr blocking;
  kernel::MicrokernelAttr microkernel;
  int64_t width;
  Expr k;
  /// Whether the depth may take several turns, between which a task's sums wait in L2. Otherwise
  /// only one tile's exist.
  bool hasManyKBlocks;
  LeftOperand left;
  RowBlock accumulators;
};

} // namespace

void emit(KernelBuilder &b, kernel::MatmulOp root) { MatmulEmitter(b, root).emitTasks(); }

void emit(KernelBuilder &b, kernel::PackOp root) {
  // A task takes whole stored rows, which it reads from end to end. They fill whole panels.
  constexpr int64_t rowsPerTask = 64;
  Matrix source = Matrix::of(b, root.getSource(), root.getTranspose());
  b.forEachTask(ceilDiv(source.storedRows, rowsPerTask), [&](Expr task) {
    Expr first = task * rowsPerTask;
    Range rows{first, min(source.storedRows - first, rowsPerTask)};
    Range columns{0, source.storedColumns};
    if (source.isTransposed)
      std::swap(rows, columns);
    stage(b, source, rows, columns, Panels::of(b, root).from(rows.first, columns.first));
  });
}

} // namespace kiln::cpu
