// The two matmuls of unfused attention, Q·Kᵀ and P·V, which also multiply rows with a table of
// keys.
#include "compiler/backend/cpu/Emitters.h"
#include "compiler/backend/cpu/HeadTask.h"

using namespace mlir;

namespace kiln::cpu {

/// Without spans, a task has enough rows to amortize packing the table.
static constexpr int64_t rowsPerTable = 22 * HeadTask::shortStrip;

/// Calls `body` with each task and its keys. Without spans, a task has at most `rows` rows.
template <typename Op>
static void forEachHead(KernelBuilder &b, Op op, int64_t rows, int64_t strip,
                        function_ref<void(HeadTask &, Range keys)> body) {
  graph::HeadsAttr heads = op.getHeads();
  if (op.getSpans())
    return HeadTask::forEach(b, op.getSpans(), heads, HeadTask::unblocked(heads, strip),
                             b.getF32Type(),
                             [&](HeadTask &task) { body(task, {0, task.getLength()}); });
  HeadTask::forEachBlock(b, op.getOperand(0).getType(), heads, {rows, heads.getLength(), strip},
                         [&](HeadTask &task) { body(task, {0, heads.getLength()}); });
}

void emit(KernelBuilder &b, graph::ScoresOp root) {
  forEachHead(b, root, rowsPerTable, HeadTask::shortStrip, [&](HeadTask &task, Range all) {
    Panels keys = task.stagePanels(task.getProjection(root.getKey()).transposed(), all);
    Matrix result = task.getPerHead(root);
    task.forEachStrip([&](Range strip) {
      Expr end = root.getSpans() ? task.getEndOfKeys(strip.first + strip.count) : all.count;
      RowBlock scores = task.multiplyByKeys(task.getProjection(root.getQuery()), strip, keys, end);
      b.loop(0, strip.count, 1, [&](Expr offset) {
        Expr row = strip.first + offset;
        b.forEachVector(0, root.getHeads().getLength(), [&](const Lanes &lanes) {
          Expr score = b.load(scores.row(offset), lanes) * root.getScale().convertToDouble();
          if (root.getSpans())
            score = task.maskKeys(score, row, lanes, root.getMask(), root.getMaskedValue());
          b.store(result.data + row * result.stride, lanes, score);
        });
      });
    });
  });
}

/// The result is a sum over rows, so one task has all of them.
static void emitTransposed(KernelBuilder &b, graph::PvOp root) {
  int64_t rows = graph::getRows(root.getWeights().getType()).getBound();
  forEachHead(b, root, rows, HeadTask::longStrip, [&](HeadTask &task, Range all) {
    KeySums sums(b, task, all);
    Matrix weights = task.getPerHead(root.getWeights());
    task.forEachStrip([&](Range strip) {
      sums.add(
          {weights.data + strip.first * weights.stride, weights.stride, strip.count, all.count},
          task.getProjection(root.getValue()), strip, all);
    });
    sums.store(task.getProjection(root.getResult()), root.getScale().convertToDouble());
  });
}

void emit(KernelBuilder &b, graph::PvOp root) {
  if (root.getTransposed())
    return emitTransposed(b, root);
  forEachHead(b, root, rowsPerTable, HeadTask::shortStrip, [&](HeadTask &task, Range all) {
    Panels values = task.stagePanels(task.getProjection(root.getValue()), all);
    Matrix source = task.getPerHead(root.getWeights());
    source.storedColumns = all.count;
    task.forEachStrip([&](Range strip) {
      RowBlock weights = task.stageStrip(source, strip, all.count, root.getHeads().getLength());
      task.storeStrip(task.multiplyByValues(weights, strip.count, all.count, values), strip,
                      task.getProjection(root.getResult()),
                      [&](Expr) { return root.getScale().convertToDouble(); });
    });
  });
}

} // namespace kiln::cpu
