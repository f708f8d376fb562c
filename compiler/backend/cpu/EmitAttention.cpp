// Fused attention. It takes the keys of a long sequence in blocks that stay in the caches, with an
// online softmax.
#include "compiler/backend/cpu/Emitters.h"
#include "compiler/backend/cpu/HeadProducts.h"
#include "compiler/backend/cpu/ScoreRow.h"
#include "dialects/kernel/GenericAnalysis.h"

#include "mlir/IR/TypeUtilities.h"

using namespace mlir;

namespace kiln::cpu {
namespace {

/// Enough keys to amortize copying a strip of queries and updating its sums. That matters more than
/// whether their panels fit in L2.
constexpr int64_t keyBlock = 1024;
/// Enough queries to amortize packing the keys, which are far apart in memory.
constexpr int64_t queryBlock = 171 * HeadTask::shortStrip;
/// Up to this length, copying or quantizing the queries and the values costs more than it saves.
constexpr int64_t maxLengthInPlace = 48;

HeadBlocking chooseBlocking(graph::HeadsAttr heads) {
  constexpr int64_t strip = HeadTask::shortStrip;
  if (heads.getLength() <= keyBlock)
    return {heads.getLength(), heads.getLength(), strip};
  // A block of queries whose windows all lie in one block of keys needs no online softmax.
  if (std::optional<int64_t> window = heads.getWindow(); window && 4 * *window <= keyBlock)
    return {(keyBlock - 2 * *window - 1) / strip * strip, keyBlock, strip};
  return {queryBlock, keyBlock, strip};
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
    // Dropout draws for pairs of keys, so a block starts at an even one.
    Expr first = task.getFirstKey(queries.first) / 2 * 2;
    Expr end = task.getEndOfKeys(queries.first + queries.count);
    if (!isOnline) {
      Range keys{first, end - first};
      // A short sequence is not quantized, so in int16 the amount of padding must not decide this.
      if (!getElementTypeOrSelf(op.getProjections()[0]).isF32() ||
          (op.getMask() && op->hasAttr(kernel::int16Mark)))
        return addBlock(keys);
      b.when(task.getLength() < maxLengthInPlace + 1, [&] { attendInPlace(keys); });
      return b.when(maxLengthInPlace < task.getLength(), [&] { addBlock(keys); });
    }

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
  void attendInPlace(Range block) {
    Range queries = task.getQueries();
    // The tiles would wait for one line after another. These arrive while the keys are transposed.
    for (Part part : {Query, Values}) {
      Matrix own = task.getProjection(op.getProjections(), part);
      b.loop(0, task.getLength(), 1,
             [&](Expr row) { b.prefetchRow(own.data + row * own.stride, size, /*level=*/1); });
    }
    Panels keys =
        Panels::allocate(b, b.getTarget().getMicrokernel(b.getF32Type()), size, maxLengthInPlace);
    stage(b, task.getProjection(op.getProjections(), Key).transposed().cached(), {0, size}, block,
          keys);
    Matrix rows = task.getProjection(op.getProjections(), Query);
    RowBlock scores = RowBlock::allocate(b, b.getF32Type(), maxLengthInPlace, maxLengthInPlace);
    Lanes whole = b.getLanes(0, b.getVectorWidth());
    multiplySmall(
        b, {rows.data + queries.first * rows.stride, rows.stride, queries.count, size}, block.count,
        [&](Expr k, Expr column) { return b.load(keys.at(k, column), whole); },
        [&](Expr row, Expr column, Expr products) {
          b.store(scores.row(row) + column, whole, products);
          b.when(equal(column, 0), [&] {
            for (Part part : {Key, Query})
              task.prefetchNextTask(row, {0, size}, op.getProjections(), part);
          });
        });
    weigh(queries, block, scores, b.getF32Type());
    mixValuesInPlace(scores, block);
    saveLogSumExp(queries);
  }

  void mixValuesInPlace(const RowBlock &weights, Range block) {
    Range queries = task.getQueries();
    int64_t width = b.getVectorWidth();
    Pointer factors = b.allocate(b.getF32Type(), llvm::alignTo(maxLengthInPlace, width));
    b.forEachVector(0, queries.count, [&](const Lanes &lanes) {
      b.store(factors, b.getLanes(lanes.first, width), 1.0 / b.load(totals, lanes));
    });
    auto getFeatures = [&](Expr column) {
      Lanes lanes = b.getLanes(column, width);
      if (size % width != 0)
        lanes.mask = lanes.columns < size;
      return lanes;
    };
    Matrix values = task.getProjection(op.getProjections(), Values);
    Matrix result = task.getProjection(op.getResult());
    multiplySmall(
        b, {weights.data, weights.stride, queries.count, block.count}, size,
        [&](Expr key, Expr column) {
          return b.load(values.data + (block.first + key) * values.stride, getFeatures(column));
        },
        [&](Expr row, Expr column, Expr sum) {
          b.store(result.data + (queries.first + row) * result.stride, getFeatures(column),
                  sum * b.load(factors + row));
          task.prefetchNextTask(row, {column, width}, op.getProjections(), Values);
          task.prefetchNextTask(row, {column, width}, op.getResult());
        });
  }

  /// Computes each strip's weights for a block of keys, and multiplies them with the values.
  void addBlock(Range block) {
    ValueRange projections = op.getProjections();
    HeadProducts products(b, task, projections, block);
    task.forEachStrip([&](Range strip) {
      Range visible = task.getVisibleKeys(strip, block);
      b.when(0 < visible.count, [&] {
        RowBlock scores = products.multiplyByKeys(strip, visible,
                                                  {task.hintNextStrip(strip, op.getResult()),
                                                   task.hintNextTask(strip, projections, Key)});
        RowBlock weights = weigh(strip, visible, scores, products.getWeightElement());
        RowBlock own = isOnline ? sums.from(strip.first - task.getQueries().first, 0) : sums;
        products.mixValues(weights, strip.count, visible, own, /*accumulate=*/isOnline,
                           {task.hintNextTask(strip, projections, Values),
                            task.hintNextStrip(strip, projections, Query)});
        if (!isOnline)
          store(sums, strip);
      });
    });
  }

  /// Returns the strip's unnormalized weights. Each of the two steps is a long chain of operations
  /// on a short row. In separate loops, the chains of consecutive rows overlap.
  RowBlock weigh(Range strip, Range keys, const RowBlock &scores, Type element) {
    RowBlock weights =
        element.isF32() ? scores : RowBlock::allocate(b, element, blocking.strip, blocking.keys);
    Expr first = strip.first - task.getQueries().first;
    b.loop(0, strip.count, 1, [&](Expr offset) {
      ScoreRow row(b, task, op, strip.first + offset, keys);
      if (op.modifiesScores())
        row.modify(scores.row(offset));
      raiseMaximum(first + offset, row.findMax(scores.row(offset)));
    });
    b.loop(0, strip.count, 1, [&](Expr offset) {
      Expr index = first + offset;
      Expr total =
          ScoreRow(b, task, op, strip.first + offset, keys)
              .exponentiate(scores.row(offset), weights.row(offset), b.load(maxima + index));
      b.store(totals + index, isOnline ? b.load(totals + index) + total : total);
    });
    return weights;
  }

  void raiseMaximum(Expr index, Expr newMax) {
    if (!isOnline)
      return b.store(maxima + index, newMax);
    Expr earlierMax = b.load(maxima + index);
    // After the first few blocks, the maximum seldom grows.
    b.when(earlierMax < newMax, [&] {
      Expr rescale = exp((earlierMax - newMax) * getSoftmaxScale(op));
      b.store(maxima + index, newMax);
      b.store(totals + index, b.load(totals + index) * rescale);
      b.forEachVector(0, size, [&](const Lanes &lanes) {
        b.store(sums.row(index), lanes, b.load(sums.row(index), lanes) * rescale);
      });
    });
  }

  void store(const RowBlock &rows, Range queries) {
    Expr first = queries.first - task.getQueries().first;
    task.storeStrip(rows, queries, task.getProjection(op.getResult()),
                    [&](Expr offset) { return 1.0 / b.load(totals + (first + offset)); });
    saveLogSumExp(queries);
  }

  void saveLogSumExp(Range queries) {
    if (!op.getLogSumExp())
      return;
    Expr first = queries.first - task.getQueries().first;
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
  blocking.splitsQueries = true;
  Type element = root->hasAttr(kernel::int16Mark) ? b.getI16Type()
                                                  : getElementTypeOrSelf(root.getProjections()[0]);
  HeadTask::forEach(b, root.getSpans(), root.getHeads(), blocking, element,
                    [&](HeadTask &task) { ForwardTask(b, task, root, blocking).emit(); });
}

} // namespace kiln::cpu
