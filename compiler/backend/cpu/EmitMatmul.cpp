// A matmul with its epilogue, and the packing of its right operand. A task owns a block of the
// result, so threads share no accumulator and synchronize only at the end of the launch.
#include "compiler/backend/cpu/Emitters.h"
#include "compiler/backend/cpu/Gemm.h"
#include "compiler/backend/cpu/LeftOperand.h"
#include "compiler/backend/loops/Evaluator.h"

#include "mlir/IR/TypeUtilities.h"

using namespace mlir;

namespace kiln::cpu {
namespace {

using loops::Evaluator;

/// Splits `extent` into `parts` nearly equal chunks, and returns the `index`-th.
Range getChunk(Expr extent, Expr index, Expr parts) {
  Expr first = index * extent / parts;
  return {first, (index + 1) * extent / parts - first};
}

/// The numbers of blocks into which a matrix is divided.
struct Grid {
  Expr rows, columns;
};

struct Task {
  Range rows;
  Range columns;
  /// The rows and the first column of the task that this thread is likely to claim next.
  Range nextRows;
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
    // Blocks start at multiples of the microkernel's rows, if the blocking allows that.
    int64_t unit = blocking.getRows() % microkernel.getRows() == 0 ? microkernel.getRows() : 1;
    auto [rowBlocks, columnBlocks] = divideAmongThreads(
        ceilDiv(rows, unit), unit, panels,
        {max(ceilDiv(rows, blocking.getRows()), 1), ceilDiv(columns, blocking.getColumns())});

    // Consecutive tasks have the same columns, so they find the weights in the cache.
    b.forEachTask(rowBlocks * columnBlocks, [&](Expr task) {
      auto getRows = [&](Expr number) {
        Range tiles = getChunk(ceilDiv(rows, unit), number % rowBlocks, rowBlocks);
        return Range{tiles.first * unit, min(tiles.count * unit, rows - tiles.first * unit)};
      };
      auto getColumns = [&](Expr number) {
        Range chunk = getChunk(panels, number / rowBlocks % columnBlocks, columnBlocks);
        return Range{chunk.first * width, chunk.count * width};
      };
      Expr next = task + b.getThreads();
      emitTask({getRows(task), getColumns(task), getRows(next), getColumns(next).first});
    });
  }

private:
  /// Splits the fewest blocks that the caches allow further, into the grid that the threads finish
  /// soonest. The result has `tiles` tiles of `unit` rows.
  Grid divideAmongThreads(Expr tiles, int64_t unit, Expr panels, Grid fewest) {
    // Fetching a task's weights takes as long as this many more rows would, and fetching or copying
    // its left operand as long as this many more columns.
    int64_t extraRows = 16, extraColumns = left.isInPlace() ? 16 : 48;
    Expr threads = b.getThreads();
    auto toValue = [&](Expr index) { return Expr(b, b.toIndex(index)); };
    SmallVector<Expr> best =
        b.foldAll(fewest.columns, min(fewest.columns + threads, panels + 1), 1,
                  {toValue(fewest.rows), toValue(fewest.columns), toValue(INT64_MAX)},
                  [&](Expr columns, ArrayRef<Expr> found) {
                    Expr waves = ceilDiv(fewest.rows * columns, threads);
                    Expr rows = max(min(waves * threads / columns, tiles), 1);
                    Expr time = waves * (ceilDiv(tiles, rows) * unit + extraRows) *
                                (ceilDiv(panels, columns) * width + extraColumns);
                    Expr isFaster = time < found[2];
                    return SmallVector{select(isFaster, rows, found[0]),
                                       select(isFaster, columns, found[1]), min(time, found[2])};
                  });
    return {best[0], best[1]};
  }

  void emitTask(const Task &task) {
    // With K = 0 the loop still runs once, to write zeros.
    b.loop(0, max(k, 1), blocking.getK(), [&](Expr first) {
      Range kBlock{first, min(k - first, blocking.getK())};
      RowBlock lhs = left.get(task.rows, kBlock);
      b.loop(task.columns.first, task.columns.first + task.columns.count, width,
             [&](Expr column) { emitPanel(task, lhs, kBlock, column); });
    });
  }

  /// Multiplies the task's rows with one panel. The epilogue runs after each microkernel call, so
  /// its loads and stores overlap the next call's arithmetic.
  void emitPanel(const Task &task, const RowBlock &lhs, Range kBlock, Expr column) {
    Range rows = task.rows, columns = task.columns;
    Range panelColumns{column, width};
    if (op.getType().getDimSize(1) % width != 0)
      panelColumns.count = min(b.getSize(op.getType(), 1) - column, width);
    Gemm gemm{.microkernel = microkernel,
              .lhs = lhs,
              .rhs = getPanel(kBlock, panelColumns),
              .accumulators = accumulators,
              .rows = rows.count,
              .columns = panelColumns.count,
              .k = kBlock.count,
              .accumulate = kBlock.first};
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
        hints.push_back({lhs.row(next.first), lhs.stride, unread, kBlock.count,
                         microkernel.getRows(), blocking.getK()});
      }
      if (op.getTransposeLhs())
        hints.push_back(hintNextLeftBlock(task, kBlock, isLastKBlock, column, call));
      callMicrokernel(b, gemm, call, HintList::of(b, hints), upcoming);
      Range results{rows.first + call.rows.first, call.rows.count};
      b.when(isLastKBlock, [&] { emitEpilogue(gemm.accumulators, results, panelColumns); });
    });
  }

  /// All calls on one block of the left operand share the prefetching of the next.
  PrefetchHint hintNextLeftBlock(const Task &task, Range kBlock, Expr isLastKBlock, Expr column,
                                 const MicrokernelCall &call) {
    Range rows{select(isLastKBlock, task.nextRows.first, task.rows.first),
               select(isLastKBlock, task.nextRows.count, task.rows.count)};
    Expr first = select(isLastKBlock, 0, kBlock.first + kBlock.count);
    Expr panel = (column - task.columns.first) / width;
    return left.hintTransposed(rows, {first, min(k - first, blocking.getK())},
                               panel * call.count + call.number,
                               task.columns.count / width * call.count);
  }

  /// A microkernel starts by loading its accumulators, and would stall until they arrive.
  void prefetchAccumulators(const RowBlock &next) {
    for (int64_t row = 0; row < microkernel.getRows(); ++row)
      b.prefetchRow(next.row(row), width, /*level=*/1);
  }

  /// Returns hints for this tile of every result-shaped tensor that the epilogue reads or writes.
  SmallVector<PrefetchHint> getEpilogueHints(Range rows, Expr column) {
    Expr stride = b.getSize(op.getType(), 1);
    return llvm::map_to_vector(b.getTensorsShaped(op.getType()), [&](Value tensor) {
      return PrefetchHint{b.getData(tensor) + (rows.first * stride + column),
                          stride,
                          rows.count,
                          width,
                          microkernel.getRows(),
                          width};
    });
  }

  /// Returns the panel in place if the microkernel can read it there, and otherwise packs a copy.
  Panels getPanel(Range kBlock, Range columns) {
    Value rhs = op.getRhs();
    kernel::PanelsAttr packed = kernel::getPanels(rhs.getType());
    bool hasOtherGroups = packed && packed.getGroup() != microkernel.getGroup();
    if (packed && !hasOtherGroups && getElementTypeOrSelf(rhs) == microkernel.getElement())
      return Panels::of(b, rhs).from(kBlock.first, columns.first);

    Panels copy = Panels::allocate(b, microkernel, blocking.getK(), width);
    if (hasOtherGroups) {
      ungroup(b, Panels::of(b, rhs).from(0, columns.first), kBlock, columns.count, copy);
    } else if (packed) {
      Matrix narrow{Panels::of(b, rhs).at(0, columns.first), width, k, width};
      stage(b, narrow, kBlock, {0, columns.count}, copy);
    } else {
      stage(b, Matrix::of(b, rhs, op.getTransposeRhs()), kBlock, columns, copy);
    }
    return copy;
  }

  /// Returns the packed panel that this thread will read next, for prefetching.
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
  /// Whether K may span several K blocks. If so, the accumulators of the whole task are kept
  /// between the blocks, in L2. Otherwise one tile of accumulators is enough.
  bool hasManyKBlocks;
  LeftOperand left;
  RowBlock accumulators;
};

/// Each panel of the source is a narrow row-major matrix, which a task turns into as many rows of
/// the result.
void emitTransposedPanels(KernelBuilder &b, kernel::PackOp op) {
  Panels source = Panels::of(b, op.getSource());
  Expr k = b.getSize(op.getType(), 0), columns = b.getSize(op.getType(), 1);
  b.forEachTask(ceilDiv(k, source.width), [&](Expr task) {
    Expr first = task * source.width, count = min(k - first, source.width);
    Matrix panel{source.at(0, first), source.width, columns, count};
    stage(b, panel.transposed(), {0, count}, {0, columns}, Panels::of(b, op).from(first, 0));
  });
}

} // namespace

void emit(KernelBuilder &b, kernel::MatmulOp root) { MatmulEmitter(b, root).emitTasks(); }

void emit(KernelBuilder &b, kernel::PackOp root) {
  if (kernel::getPanels(root.getSource().getType()))
    return emitTransposedPanels(b, root);
  // The sides of a task's block are multiples of every panel width and K unit, so no two tasks
  // write the same part of a panel.
  constexpr int64_t unit = 64, rowsPerTask = unit;
  Matrix whole = Matrix::of(b, root.getSource(), root.getTranspose());
  int64_t allColumns = root.getSource().getType().getDimSize(1);
  // Bands of equal width keep the bounds of the copy constant.
  int64_t columnsPerTask = allColumns;
  for (int64_t width = unit; width <= 4 * unit; width += unit)
    if (allColumns % width == 0)
      columnsPerTask = width;
  int64_t bands = allColumns / columnsPerTask;
  b.forEachTask(ceilDiv(whole.storedRows, rowsPerTask) * bands, [&](Expr task) {
    Expr firstRow = task / bands * rowsPerTask, firstColumn = task % bands * columnsPerTask;
    Matrix band{whole.data + firstColumn, whole.stride, whole.storedRows, columnsPerTask,
                whole.isTransposed};
    Range rows{firstRow, min(whole.storedRows - firstRow, rowsPerTask)},
        columns{0, band.storedColumns};
    if (whole.isTransposed)
      return stage(b, band, columns, rows, Panels::of(b, root).from(firstColumn, firstRow));
    stage(b, band, rows, columns, Panels::of(b, root).from(firstRow, firstColumn));
  });
}

} // namespace kiln::cpu
