// A matmul with its epilogue. A task owns a block of the result, so threads share no sum and meet
// only at the end of the launch.
#include "compiler/backend/cpu/Emitters.h"
#include "compiler/backend/cpu/Tiles.h"
#include "compiler/backend/loops/Evaluator.h"

#include "mlir/IR/TypeUtilities.h"

using namespace mlir;

namespace kiln::cpu {
namespace {

using loops::Evaluator;

/// The `index`-th of `parts` ranges, as equal as can be, that cover `extent`.
Range getShare(Expr extent, Expr index, Expr parts) {
  Expr first = index * extent / parts;
  return {first, (index + 1) * extent / parts - first};
}

class MatmulEmitter {
public:
  MatmulEmitter(KernelBuilder &builder, kernel::MatmulOp op)
      : b(builder), op(op), blocking(op.getBlockingAttr()),
        element(b.getTarget().getTileElement(getElementTypeOrSelf(op.getLhs()))),
        width(b.getTarget().getTileColumns()),
        depth(padDepth(b.getSize(op.getLhs().getType(), op.getDepthDimension()))),
        lhs(RowBlock::allocate(b, element, blocking.getRows(), blocking.getDepth())),
        sums(RowBlock::allocate(b, b.getF32Type(), blocking.getRows(), blocking.getColumns())) {}

  void emitTasks() {
    Expr rows = b.getSize(op.getType(), 0);
    Expr columns = b.getSize(op.getType(), 1);
    Expr panels = ceilDiv(columns, width);
    Expr rowBlocks = max(ceilDiv(rows, blocking.getRows()), 1);
    // Columns are cut finer until every thread has as many tasks. Cutting rows finer would make
    // each thread read all the weights.
    Expr leastTasks = rowBlocks * ceilDiv(columns, blocking.getColumns());
    Expr columnBlocks = min(ceilDiv(roundUp(leastTasks, b.getThreads()), rowBlocks), panels);

    // Consecutive tasks share their columns, whose weights then come from the cache.
    b.forEachTask(rowBlocks * columnBlocks, [&](Expr task) {
      Range taskRows = getShare(rows, task % rowBlocks, rowBlocks);
      Range taskPanels = getShare(panels, task / rowBlocks, columnBlocks);
      Range taskColumns{taskPanels.first * width, taskPanels.count * width};
      emitSums(taskRows, taskColumns);
      emitEpilogue(taskRows, taskColumns.first,
                   min(taskColumns.first + taskColumns.count, columns));
    });
  }

private:
  void emitSums(Range rows, Range columns) {
    // An empty sum still takes one turn, which writes its zeros.
    b.loop(0, max(depth, 1), blocking.getDepth(), [&](Expr first) {
      Range steps{first, min(depth - first, blocking.getDepth())};
      stage(b, Matrix::of(b, op.getLhs(), op.getTransposeLhs()), rows, steps, lhs);
      b.loop(0, columns.count, width, [&](Expr offset) {
        Expr column = columns.first + offset;
        Product product{
            lhs,  getPanel(steps, column), sums.from(0, offset), rows.count, width, steps.count,
            first};
        multiplyPanel(b, product, getUpcoming(steps, column, columns));
      });
    });
  }

  /// The panel where it lies, if the tile can read it there, or else a copy.
  Panels getPanel(Range steps, Expr column) {
    Value rhs = op.getRhs();
    bool isPacked = kernel::getPanels(rhs.getType()) != nullptr;
    if (isPacked && getElementTypeOrSelf(rhs) == element)
      return Panels::of(b, rhs).from(steps.first, column);

    Panels copy = Panels::allocate(b, element, blocking.getDepth(), width);
    if (isPacked) {
      Matrix narrow{Panels::of(b, rhs).at(0, column), width, depth, width};
      stage(b, narrow, steps, {0, width}, copy);
    } else {
      stage(b, Matrix::of(b, rhs, op.getTransposeRhs()), steps, {column, width}, copy);
    }
    return copy;
  }

  /// The packed panel that the task reads after this one.
  std::optional<Pointer> getUpcoming(Range steps, Expr column, Range columns) {
    if (!kernel::getPanels(op.getRhs().getType()))
      return std::nullopt;
    Expr staysAtDepth = column + width < columns.first + columns.count;
    Expr step = select(staysAtDepth, steps.first, steps.first + steps.count);
    return Panels::of(b, op.getRhs()).at(step, select(staysAtDepth, column + width, columns.first));
  }

  void emitEpilogue(Range rows, Expr firstColumn, Expr endColumn) {
    b.loop(0, rows.count, 1, [&](Expr offset) {
      Pointer row = sums.row(offset) + (0 - firstColumn);
      Evaluator onRow(b, {rows.first + offset});
      b.forEachVector(firstColumn, endColumn, [&](const Lanes &lanes) {
        Evaluator evaluator = onRow.at(lanes);
        evaluator.define(op, b.load(row, lanes));
        evaluator.store(b.getBody().getTerminator()->getOperands());
      });
    });
  }

  KernelBuilder &b;
  kernel::MatmulOp op;
  kernel::BlockingAttr blocking;
  Type element;
  int64_t width;
  Expr depth;
  RowBlock lhs;
  RowBlock sums;
};

} // namespace

void emit(KernelBuilder &b, kernel::MatmulOp root) { MatmulEmitter(b, root).emitTasks(); }

void emit(KernelBuilder &b, kernel::PackOp root) {
  // A task takes whole stored rows, which it reads from end to end. They fill whole panels.
  constexpr int64_t rowsPerTask = 64;
  Matrix source = Matrix::of(b, root.getSource(), root.getTranspose());
  b.forEachTask(ceilDiv(source.storedRows, rowsPerTask), [&](Expr task) {
    Expr first = task * rowsPerTask;
    Range steps{first, min(source.storedRows - first, rowsPerTask)};
    Range columns{0, source.storedColumns};
    if (source.isTransposed)
      std::swap(steps, columns);
    stage(b, source, steps, columns, Panels::of(b, root).from(steps.first, columns.first));
  });
}

} // namespace kiln::cpu
