// The two matmuls of unfused attention, Q·Kᵀ and P·V, which also multiply rows with a table of
// keys.
#include "compiler/backend/cpu/Emitters.h"
#include "compiler/backend/cpu/HeadTask.h"
#include "dialects/graph/Primitives.h"

using namespace mlir;

namespace kiln::cpu {

/// Without spans, a task has enough rows to amortize packing the table.
static constexpr int64_t rowsPerTable = 22 * HeadTask::shortStrip;

/// The least and the greatest of the integers from `begin` to `end`.
static std::pair<Expr, Expr> findExtremes(KernelBuilder &b, Pointer values, Expr begin, Expr end) {
  Expr first = b.load(values + begin);
  SmallVector<Expr> extremes =
      b.foldAll(begin, end, 1, {first, first}, [&](Expr index, ArrayRef<Expr> found) {
        Expr value = b.load(values + index);
        return SmallVector{min(found[0], value), max(found[1], value)};
      });
  return {extremes[0].convert(b.getIndexType()), extremes[1].convert(b.getIndexType())};
}

/// The rows of the table that this call's distances reach. They start at a whole vector.
template <typename Op>
static Range findUsedKeys(KernelBuilder &b, Op op) {
  Value buckets = op.getBuckets(), positions = op.getPositions();
  if (!buckets)
    return {0, op.getHeads().getLength()};
  auto [least, greatest] =
      findExtremes(b, b.getData(positions), 0, b.getSize(positions.getType(), 0));
  auto [first, last] =
      findExtremes(b, b.getData(buckets), graph::getBucketIndex(buckets, least - greatest),
                   graph::getBucketIndex(buckets, greatest - least) + 1);
  first = first / b.getVectorWidth() * b.getVectorWidth();
  return {first, last + 1 - first};
}

/// Calls `body` with each task and its keys. Without spans, a task has at most `rows` rows.
template <typename Op>
static void forEachHead(KernelBuilder &b, Op op, int64_t rows, int64_t strip,
                        function_ref<void(HeadTask &, Range keys)> body) {
  graph::HeadsAttr heads = op.getHeads();
  if (op.getSpans())
    return HeadTask::forEach(b, op.getSpans(), heads, HeadTask::unblocked(heads, strip),
                             b.getF32Type(),
                             [&](HeadTask &task) { body(task, {0, task.getLength()}); });
  Range used = findUsedKeys(b, op);
  HeadTask::forEachBlock(b, op.getOperand(0).getType(), heads, {rows, heads.getLength(), strip},
                         [&](HeadTask &task) { body(task, used); });
}

void emit(KernelBuilder &b, graph::ScoresOp root) {
  forEachHead(b, root, rowsPerTable, HeadTask::shortStrip, [&](HeadTask &task, Range keys) {
    Panels columns = task.stagePanels(task.getProjection(root.getKey()).transposed(), keys);
    Matrix result = task.getPerHead(root);
    task.forEachStrip([&](Range strip) {
      Expr end = root.getSpans() ? task.getEndOfKeys(strip.first + strip.count) : keys.count;
      RowBlock scores =
          task.multiplyByKeys(task.getProjection(root.getQuery()), strip, columns, end);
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

/// The result is a sum over rows, so one task has all of them.
static void emitTransposed(KernelBuilder &b, graph::PvOp root) {
  int64_t rows = graph::getRows(root.getWeights().getType()).getBound();
  forEachHead(b, root, rows, HeadTask::longStrip, [&](HeadTask &task, Range keys) {
    KeySums sums(b, task, root.getSpans() ? keys : Range{0, root.getHeads().getLength()});
    Matrix weights = task.getPerHead(root.getWeights());
    task.forEachStrip([&](Range strip) {
      sums.add({weights.data + (strip.first * weights.stride + keys.first), weights.stride,
                strip.count, keys.count},
               task.getProjection(root.getValue()), strip, keys);
    });
    sums.store(task.getProjection(root.getResult()), root.getScale().convertToDouble());
  });
}

void emit(KernelBuilder &b, graph::PvOp root) {
  if (root.getTransposed())
    return emitTransposed(b, root);
  forEachHead(b, root, rowsPerTable, HeadTask::shortStrip, [&](HeadTask &task, Range keys) {
    Panels values = task.stagePanels(task.getProjection(root.getValue()), keys);
    Matrix source = task.getPerHead(root.getWeights());
    source.data = source.data + keys.first;
    source.storedColumns = keys.count;
    task.forEachStrip([&](Range strip) {
      RowBlock weights = task.stageStrip(source, strip, keys.count, root.getHeads().getLength());
      task.storeStrip(task.multiplyByValues(weights, strip.count, keys.count, values), strip,
                      task.getProjection(root.getResult()),
                      [&](Expr) { return root.getScale().convertToDouble(); });
    });
  });
}

} // namespace kiln::cpu
