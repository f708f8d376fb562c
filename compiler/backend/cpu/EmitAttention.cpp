// Fused attention. It takes the keys of a long sequence in blocks that stay in the caches, with an
// online softmax.
#include "compiler/backend/cpu/Emitters.h"
#include "compiler/backend/cpu/ScoreRow.h"

#include "mlir/IR/TypeUtilities.h"

using namespace mlir;

namespace kiln::cpu {
namespace {

/// The packed keys and values of a block stay in L2, and are enough to amortize copying a strip of
/// queries.
constexpr int64_t keyBlock = 1024;
/// Enough queries to amortize packing the keys, which are far apart in memory.
constexpr int64_t queryBlock = 171 * HeadTask::shortStrip;

HeadBlocking chooseBlocking(graph::HeadsAttr heads) {
  constexpr int64_t strip = HeadTask::shortStrip;
  if (heads.getLength() <= keyBlock)
    return HeadTask::unblocked(heads, strip);
  // A block of queries whose windows all lie in one block of keys needs no online softmax.
  if (std::optional<int64_t> window = heads.getWindow(); window && 4 * *window <= keyBlock)
    return {(keyBlock - 2 * *window) / strip * strip, keyBlock, strip, /*splitsQueries=*/true};
  return {queryBlock, keyBlock, strip, /*splitsQueries=*/true};
}

class ForwardTask {
public:
  ForwardTask(KernelBuilder &builder, const HeadTask &task, graph::AttentionOp op,
              HeadBlocking blocking)
      : b(builder), task(task), op(op), blocking(blocking), size(op.getHeads().getSize()),
        isOnline(blocking.queries > blocking.keys),
        maxima(b.allocate(b.getF32Type(), blocking.queries)),
        totals(b.allocate(b.getF32Type(), blocking.queries)),
        sums(RowBlock::allocate(b, b.getF32Type(), isOnline ? blocking.queries : blocking.strip,
                                size)) {}

  void emit() {
    Range queries = task.getQueries();
    Expr first = task.getFirstKey(queries.first);
    Expr end = task.getEndOfKeys(queries.first + queries.count);
    if (!isOnline)
      return addBlock({first, end - first});

    b.loop(0, queries.count, 1, [&](Expr query) {
      b.store(maxima + query, graph::ScoresOp::maskedScore);
      b.store(totals + query, 0.0);
      int64_t columns = llvm::alignTo(size, b.getTarget().getTileColumns());
      b.forEachVector(0, columns,
                      [&](const Lanes &lanes) { b.store(sums.row(query), lanes, 0.0); });
    });
    b.loop(first, end, blocking.keys,
           [&](Expr key) { addBlock({key, min(end - key, blocking.keys)}); });
    store(sums, queries);
  }

private:
  /// Computes each strip's weights for a block of keys, and multiplies them with the values.
  void addBlock(Range block) {
    ValueRange projections = op.getProjections();
    Panels keys = task.stagePanels(task.getProjection(projections, Key).transposed(), block);
    Panels values = task.stagePanels(task.getProjection(projections, Values), block);
    task.forEachStrip([&](Range strip) {
      Range visible = task.getVisibleKeys(strip, block);
      Expr skipped = visible.first - block.first;
      b.when(0 < visible.count, [&] {
        RowBlock scores = task.multiplyByKeys(task.getProjection(projections, Query), strip,
                                              keys.from(0, skipped), visible.count);
        Type element = task.getMicrokernel().getLhsElement();
        RowBlock weights = element.isF32()
                               ? scores
                               : RowBlock::allocate(b, element, blocking.strip, blocking.keys);
        b.loop(0, strip.count, 1, [&](Expr offset) {
          weigh(strip.first + offset, visible, scores.row(offset), weights.row(offset));
        });
        RowBlock own = isOnline ? sums.from(strip.first - task.getQueries().first, 0) : sums;
        multiply(b, {task.getMicrokernel(), weights, values.from(skipped, 0), own, strip.count,
                     size, visible.count, /*accumulate=*/isOnline});
        if (!isOnline)
          store(sums, strip);
      });
    });
  }

  void weigh(Expr query, Range keys, Pointer scores, Pointer weights) {
    b.when(equal(keys.first, 0), [&] {
      task.prefetchUpcoming(query, op.getProjections(), /*parts=*/3);
      task.prefetchUpcoming(query, op.getResult(), /*parts=*/1);
    });
    ScoreRow row(b, task, op, query, keys);
    if (op.modifiesScores())
      row.modify(scores);
    Expr index = query - task.getQueries().first;
    if (!isOnline) {
      auto [greatest, total] = row.exponentiate(scores, weights);
      b.store(maxima + index, greatest);
      return b.store(totals + index, total);
    }

    Expr earlierMax = b.load(maxima + index);
    auto [newMax, total] = row.exponentiate(scores, weights, earlierMax);
    // After the first few blocks, the maximum seldom grows.
    b.when(earlierMax < newMax, [&] {
      Expr rescale = exp((earlierMax - newMax) * getSoftmaxScale(op));
      b.store(maxima + index, newMax);
      b.store(totals + index, b.load(totals + index) * rescale);
      b.forEachVector(0, size, [&](const Lanes &lanes) {
        b.store(sums.row(index), lanes, b.load(sums.row(index), lanes) * rescale);
      });
    });
    b.store(totals + index, b.load(totals + index) + total);
  }

  void store(const RowBlock &rows, Range queries) {
    Expr first = queries.first - task.getQueries().first;
    task.storeStrip(rows, queries, task.getProjection(op.getResult()),
                    [&](Expr offset) { return 1.0 / b.load(totals + (first + offset)); });
    if (!op.getLogSumExp())
      return;
    Matrix saved = task.getPerHead(op.getLogSumExp());
    b.loop(0, queries.count, 1, [&](Expr offset) {
      Expr greatest = b.load(maxima + (first + offset)) * getSoftmaxScale(op);
      b.store(saved.data + (queries.first + offset) * saved.stride,
              greatest + log(b.load(totals + (first + offset))));
    });
  }

  KernelBuilder &b;
  const HeadTask &task;
  graph::AttentionOp op;
  HeadBlocking blocking;
  int64_t size;
  bool isOnline;
  /// For each of the task's queries, its maximum score and the sum of its weights.
  Pointer maxima, totals;
  /// The weighted sums of the values: for all those queries if the softmax is online, and otherwise
  /// for one strip.
  RowBlock sums;
};

} // namespace

void emit(KernelBuilder &b, graph::AttentionOp root) {
  HeadBlocking blocking = chooseBlocking(root.getHeads());
  HeadTask::forEach(b, root.getSpans(), root.getHeads(), blocking,
                    getElementTypeOrSelf(root.getProjections()[0]),
                    [&](HeadTask &task) { ForwardTask(b, task, root, blocking).emit(); });
}

} // namespace kiln::cpu
