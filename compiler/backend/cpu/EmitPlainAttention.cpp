// The two matmuls of unfused attention, Q·Kᵀ and P·V, which also multiply rows with a table of
// keys.
#include "compiler/backend/cpu/Emitters.h"
#include "compiler/backend/cpu/KeySums.h"

using namespace mlir;

namespace kiln::cpu {

/// Without spans, a task has enough rows to amortize packing the table.
static constexpr int64_t rowsPerTable = 22 * HeadTask::shortStrip;

/// The keys that some of a task's rows need. They start at a panel.
template <typename Op>
static Range findUsedKeys(KernelBuilder &b, const HeadTask &task, Op op, Range rows) {
  if (op.getSpans())
    return {0, task.getLength()};
  int64_t length = op.getHeads().getLength(), panel = b.getTarget().getTileColumns();
  if (!op.getColumnSpans())
    return {0, length};
  Pointer spans = task.getRowValues(op.getColumnSpans());
  auto getEdge = [&](Expr row, bool isEnd) {
    return b.load(spans + (row * 2 + isEnd)).convert(b.getIndexType());
  };
  SmallVector<Expr> edges = b.foldAll(
      rows.first, rows.first + rows.count, 1,
      {getEdge(rows.first, false), getEdge(rows.first, true)}, [&](Expr row, ArrayRef<Expr> found) {
        return SmallVector{min(found[0], getEdge(row, false)), max(found[1], getEdge(row, true))};
      });
  Expr first = edges[0] / panel * panel;
  return {first, edges[1] - first};
}

/// Without spans, a task has at most `rows` rows.
template <typename Op>
static void forEachHead(KernelBuilder &b, Op op, int64_t rows, int64_t strip,
                        function_ref<void(HeadTask &)> body) {
  graph::HeadsAttr heads = op.getHeads();
  if (op.getSpans())
    return HeadTask::forEach(b, op.getSpans(), heads, HeadTask::unblocked(heads, strip),
                             b.getF32Type(), body);
  HeadTask::forEachBlock(b, op.getOperand(0).getType(), heads, {rows, heads.getLength(), strip},
                         body);
}

void emit(KernelBuilder &b, graph::ScoresOp root) {
  forEachHead(b, root, rowsPerTable, HeadTask::shortStrip, [&](HeadTask &task) {
    Range block = findUsedKeys(b, task, root, task.getQueries());
    Panels columns = task.stagePanels(task.getProjection(root.getKey()).transposed(), block);
    Matrix result = task.getPerHead(root);
    task.forEachStrip([&](Range strip) {
      Range keys = findUsedKeys(b, task, root, strip);
      Expr end = root.getSpans() ? task.getEndOfKeys(strip.first + strip.count) : keys.count;
      RowBlock scores = task.multiplyByKeys(task.getProjection(root.getQuery()), strip,
                                            columns.from(0, keys.first - block.first), end);
      b.loop(0, strip.count, 1, [&](Expr offset) {
        Expr row = strip.first + offset;
        b.forEachVector(
            0, root.getSpans() ? root.getHeads().getLength() : keys.count, [&](const Lanes &lanes) {
              Expr score = b.load(scores.row(offset), lanes) * root.getScale().convertToDouble();
              if (root.getSpans())
                score = task.maskKeys(score, row, lanes, root.getMask(), root.getMaskedValue());
              b.store(result.data + (row * result.stride + keys.first), lanes, score);
            });
      });
    });
  });
}

/// The weights of a strip of rows for these keys.
static Matrix getWeights(const HeadTask &task, graph::PvOp op, Range strip, Range keys) {
  Matrix all = task.getPerHead(op.getWeights());
  return {all.data + (strip.first * all.stride + keys.first), all.stride, strip.count, keys.count};
}

/// The result is a sum over rows, so one task has all of them.
static void emitTransposed(KernelBuilder &b, graph::PvOp root) {
  int64_t rows = graph::getRows(root.getWeights().getType()).getBound();
  forEachHead(b, root, rows, HeadTask::longStrip, [&](HeadTask &task) {
    KeySums sums(b, task, {0, root.getSpans() ? task.getLength() : root.getHeads().getLength()});
    task.forEachStrip([&](Range strip) {
      Range keys = findUsedKeys(b, task, root, strip);
      Panels weights = KeySums::allocateWeights(b, task);
      stage(b, getWeights(task, root, strip, keys), {0, strip.count},
            {0, roundUp(keys.count, weights.width)}, weights);
      sums.add(weights, task.getProjection(root.getValue()), strip, keys);
    });
    sums.store(task.getProjection(root.getResult()), root.getScale().convertToDouble());
  });
}

void emit(KernelBuilder &b, graph::PvOp root) {
  if (root.getTransposed())
    return emitTransposed(b, root);
  forEachHead(b, root, rowsPerTable, HeadTask::shortStrip, [&](HeadTask &task) {
    Range block = findUsedKeys(b, task, root, task.getQueries());
    Panels values = task.stagePanels(task.getProjection(root.getValue()), block);
    task.forEachStrip([&](Range strip) {
      Range keys = findUsedKeys(b, task, root, strip);
      RowBlock weights = task.stageStrip(getWeights(task, root, strip, keys), {0, strip.count},
                                         keys.count, root.getHeads().getLength());
      task.storeStrip(task.multiplyByValues(weights, strip.count, keys.count,
                                            values.from(keys.first - block.first, 0)),
                      strip, task.getProjection(root.getResult()),
                      [&](Expr) { return root.getScale().convertToDouble(); });
    });
  });
}

} // namespace kiln::cpu
