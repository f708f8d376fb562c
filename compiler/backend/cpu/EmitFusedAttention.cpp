// Fused attention, forward and backward. In the backward a strip of queries holds whole rows of
// scores, so it needs nothing saved from the forward. The forward takes the keys of a long sequence
// in blocks that stay in the caches, with an online softmax.
#include "compiler/backend/cpu/Emitters.h"
#include "compiler/backend/cpu/HeadTask.h"
#include "dialects/kernel/Dropout.h"

#include "mlir/IR/TypeUtilities.h"

using namespace mlir;

namespace kiln::cpu {
namespace {

/// The maximum of a query's scores, and the sum of the weights, which are relative to it.
struct SoftmaxSums {
  Expr max, total;
};

/// One query's row of a strip of scores, whose columns are the keys `columns`. `Op` is the
/// attention or its gradient.
template <typename Op>
class ScoreRow {
public:
  ScoreRow(KernelBuilder &builder, const HeadTask &task, Op op, Expr row, Range columns)
      : b(builder), task(task), op(op), row(row), columns(columns),
        end(roundUp(columns.count, b.getVectorWidth())),
        rngKeys(op.getRngKeys() ? task.loadRowValue(op.getRngKeys(), row) : 0) {}

  /// Adds the attention bias. The scores are not yet scaled, so the bias is divided by the scale.
  void addBias(Pointer scores) {
    Matrix bias = task.getScores(op.getBias());
    b.forEachVector(0, end, [&](const Lanes &keys) {
      Expr term = b.load(bias.data + (row * bias.stride + columns.first), keys) *
                  (1 / op.getScale().convertToDouble());
      b.store(scores, keys, b.load(scores, keys) + term);
    });
  }

  /// Turns Q·Kᵀ into unnormalized softmax weights, and returns their sum before dropout. A masked
  /// key gets exactly zero, so padding changes no bit of the result.
  SoftmaxSums exponentiate(Pointer scores, Pointer weights, bool withDropout,
                           std::optional<Expr> earlierMax = {}) {
    // Masked loads and stores are slow, so both passes over the row use whole vectors. Without a
    // key mask or a window, only the last vector can contain masked keys.
    int64_t width = b.getVectorWidth();
    graph::HeadsAttr heads = op.getHeads();
    bool isRagged = heads.getCausal() || heads.getWindow();
    Expr visible = columns.count;
    if (isRagged)
      visible = kernel::clamp(task.getEndOfKeys(row + 1) - columns.first, 0, columns.count);
    auto getScore = [&](const Lanes &keys) {
      Expr score = b.load(scores, b.getLanes(keys.first, width));
      if (!keys.mask && !op.getMask() && !heads.getWindow())
        return score;
      return task.maskKeys(score, row, b.getLanes(columns.first + keys.first, width), op.getMask());
    };
    Expr rowMax =
        b.reduce(visible, vector::CombiningKind::MAXNUMF, graph::ScoresOp::maskedScore,
                 [&](const Lanes &keys, Expr partial) { return max(partial, getScore(keys)); });
    if (earlierMax)
      rowMax = max(rowMax, *earlierMax);
    Expr total = sum(visible, [&](const Lanes &keys) {
      Expr weight = exp((getScore(keys) - rowMax) * op.getScale().convertToDouble());
      Expr kept = withDropout ? weight * getDropoutFactor(keys) : weight;
      b.store(weights, b.getLanes(keys.first, width), b.round(kept, weights.element));
      return weight;
    });
    if (isRagged)
      b.forEachVector(roundUp(visible, width), end,
                      [&](const Lanes &keys) { b.store(weights, keys, 0.0); });
    return {rowMax, total};
  }

  /// On entry, `scores` holds the row of Q·Kᵀ and `dP` the gradient of the weights after dropout.
  /// On return, `scores` holds those weights and `dP` the gradient of the scaled scores, dS.
  void differentiate(Pointer scores, Pointer dP) {
    Expr normalizer = 1.0 / exponentiate(scores, scores, /*withDropout=*/false).total;
    Pointer weights = b.allocate(b.getF32Type(), op.getHeads().getLength() + b.getVectorWidth());
    Expr delta = sum(end, [&](const Lanes &keys) {
      Expr weight = b.load(scores, keys) * normalizer;
      Expr dropped = weight * getDropoutFactor(keys);
      Expr term = dropped * b.load(dP, keys);
      b.store(weights, keys, weight);
      b.store(scores, keys, dropped);
      b.store(dP, keys, term);
      return term;
    });
    b.forEachVector(0, end, [&](const Lanes &keys) {
      Expr correction = b.load(weights, keys) * delta;
      b.store(dP, keys, b.load(dP, keys) - correction);
    });
  }

private:
  Expr sum(Expr count, function_ref<Expr(const Lanes &)> getTerm) {
    return b.reduce(count, vector::CombiningKind::ADD, 0,
                    [&](const Lanes &keys, Expr partial) { return partial + getTerm(keys); });
  }

  /// The same mask that graph.dropout would apply to the unfused tensor of weights.
  Expr getDropoutFactor(const Lanes &keys) {
    if (!op.getRngKeys())
      return 1.0;
    Expr first =
        (task.getHead() * op.getHeads().getLength() + columns.first).convert(b.getI32Type());
    return kernel::getDropoutFactor(rngKeys, b.getScalar(op.getKey()), keys.columns + first,
                                    op.getRate()->convertToDouble());
  }

  KernelBuilder &b;
  const HeadTask &task;
  Op op;
  Expr row;
  Range columns;
  Expr end;
  Expr rngKeys;
};

/// dK or dV of one head. Every strip of queries adds to it.
class KeyGradient {
public:
  KeyGradient(KernelBuilder &builder, const HeadTask &task, graph::HeadsAttr heads)
      : b(builder), task(task), heads(heads),
        accumulators(RowBlock::allocate(b, b.getF32Type(), heads.getLength(), heads.getSize())) {
    int64_t columns = llvm::alignTo(heads.getSize(), b.getTarget().getTileColumns());
    b.loop(0, task.getLength(), 1, [&](Expr row) {
      b.forEachVector(0, columns,
                      [&](const Lanes &lanes) { b.store(accumulators.row(row), lanes, 0.0); });
    });
  }

  /// Adds weightsᵀ · the strip's rows of `projection`. The weights' columns are these keys.
  void add(const RowBlock &weights, const Matrix &projection, Range strip, Range keys) const {
    RowBlock lhs = RowBlock::allocate(b, b.getF32Type(), heads.getLength(), HeadTask::longStrip);
    Matrix transposed{weights.data, weights.stride, strip.count, weights.stride, true};
    stage(b, transposed, {0, keys.count}, {0, strip.count}, lhs);
    Panels rhs = Panels::allocate(b, task.getMicrokernel(), HeadTask::longStrip, heads.getSize());
    stage(b, projection, strip, {0, heads.getSize()}, rhs);
    multiply(b, {task.getMicrokernel(), lhs, rhs, accumulators.from(keys.first, 0), keys.count,
                 heads.getSize(), strip.count, /*accumulate=*/1});
  }

  void store(const Matrix &destination, double scale) const {
    task.storeStrip(accumulators, {0, task.getLength()}, destination, [&](Expr) { return scale; });
  }

private:
  KernelBuilder &b;
  const HeadTask &task;
  graph::HeadsAttr heads;
  RowBlock accumulators;
};

enum Part { Query, Key, Values };

/// The packed keys and values of a block stay in L2, and are enough to amortize copying a strip of
/// queries.
constexpr int64_t keyBlock = 1024;
/// Enough queries to amortize packing the keys, which are far apart in memory.
constexpr int64_t queryBlock = 86 * HeadTask::shortStrip;

HeadBlocking chooseBlocking(graph::HeadsAttr heads) {
  constexpr int64_t strip = HeadTask::shortStrip;
  if (heads.getLength() <= keyBlock)
    return HeadTask::unblocked(heads, strip);
  // A block of queries whose windows all lie in one block of keys needs no online softmax.
  if (std::optional<int64_t> window = heads.getWindow(); window && 4 * *window <= keyBlock)
    return {(keyBlock - 2 * *window) / strip * strip, keyBlock, strip};
  return {queryBlock, keyBlock, strip};
}

class ForwardTask {
public:
  ForwardTask(KernelBuilder &builder, const HeadTask &task, graph::AttentionOp op,
              HeadBlocking blocking)
      : b(builder), task(task), op(op), blocking(blocking), size(op.getHeads().getSize()),
        totals(b.allocate(b.getF32Type(), blocking.queries)) {}

  void emit() {
    Range queries = task.getQueries();
    Expr first = task.getFirstKey(queries.first);
    Expr end = task.getEndOfKeys(queries.first + queries.count);
    if (blocking.queries <= blocking.keys)
      return emitWhole({first, end - first});

    maxima = b.allocate(b.getF32Type(), blocking.queries);
    sums = RowBlock::allocate(b, b.getF32Type(), blocking.queries, size);
    b.loop(0, queries.count, 1, [&](Expr query) {
      b.store(*maxima + query, graph::ScoresOp::maskedScore);
      b.store(totals + query, 0.0);
      int64_t columns = llvm::alignTo(size, b.getTarget().getTileColumns());
      b.forEachVector(0, columns,
                      [&](const Lanes &lanes) { b.store(sums->row(query), lanes, 0.0); });
    });
    b.loop(first, end, blocking.keys, [&](Expr key) {
      forEachStrip({key, min(end - key, blocking.keys)}, [&](Range strip, const Gemm &pv) {
        Gemm added = pv;
        added.accumulators = sums->from(strip.first - queries.first, 0);
        added.accumulate = 1;
        multiply(b, added);
      });
    });
    store(*sums, queries);
  }

private:
  void emitWhole(Range keys) {
    forEachStrip(keys, [&](Range strip, const Gemm &pv) {
      multiply(b, pv);
      store(pv.accumulators, strip);
    });
  }

  /// Computes each strip's weights for a block of keys, and passes the GEMM for P·V to `finish`.
  void forEachStrip(Range block, function_ref<void(Range, const Gemm &)> finish) {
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
        RowBlock result = RowBlock::allocate(b, b.getF32Type(), blocking.strip, size);
        finish(strip, {task.getMicrokernel(), weights, values.from(skipped, 0), result, strip.count,
                       size, visible.count});
      });
    });
  }

  void weigh(Expr query, Range keys, Pointer scores, Pointer weights) {
    b.when(equal(keys.first, 0), [&] {
      task.prefetchUpcoming(query, op.getProjections(), /*parts=*/3);
      task.prefetchUpcoming(query, op.getResult(), /*parts=*/1);
    });
    ScoreRow row(b, task, op, query, keys);
    if (op.getBias())
      row.addBias(scores);
    Expr index = query - task.getQueries().first;
    if (!maxima)
      return b.store(totals + index, row.exponentiate(scores, weights, /*withDropout=*/true).total);

    Expr earlierMax = b.load(*maxima + index);
    auto [newMax, total] = row.exponentiate(scores, weights, /*withDropout=*/true, earlierMax);
    // After the first few blocks, the maximum seldom grows.
    b.when(earlierMax < newMax, [&] {
      Expr rescale = exp((earlierMax - newMax) * op.getScale().convertToDouble());
      b.store(*maxima + index, newMax);
      b.store(totals + index, b.load(totals + index) * rescale);
      b.forEachVector(0, size, [&](const Lanes &lanes) {
        b.store(sums->row(index), lanes, b.load(sums->row(index), lanes) * rescale);
      });
    });
    b.store(totals + index, b.load(totals + index) + total);
  }

  void store(const RowBlock &rows, Range queries) {
    Pointer own = totals + (queries.first - task.getQueries().first);
    task.storeStrip(rows, queries, task.getProjection(op.getResult()),
                    [&](Expr offset) { return 1.0 / b.load(own + offset); });
  }

  KernelBuilder &b;
  const HeadTask &task;
  graph::AttentionOp op;
  HeadBlocking blocking;
  int64_t size;
  /// For each of the task's queries, the sum of its weights. The online softmax also keeps their
  /// maximum score and the weighted sum of the values.
  Pointer totals;
  std::optional<Pointer> maxima;
  std::optional<RowBlock> sums;
};

} // namespace

void emit(KernelBuilder &b, graph::AttentionOp root) {
  HeadBlocking blocking = chooseBlocking(root.getHeads());
  HeadTask::forEach(b, root.getSpans(), root.getHeads(), blocking,
                    getElementTypeOrSelf(root.getProjections()[0]),
                    [&](HeadTask &task) { ForwardTask(b, task, root, blocking).emit(); });
}

void emit(KernelBuilder &b, graph::AttentionGradOp root) {
  ValueRange projections = root.getProjections();
  ValueRange gradients = root.getGradients();
  double scale = root.getScale().convertToDouble();
  HeadBlocking blocking = HeadTask::unblocked(root.getHeads(), HeadTask::longStrip);
  HeadTask::forEach(
      b, root.getSpans(), root.getHeads(), blocking, b.getF32Type(), [&](HeadTask &task) {
        Range all = task.getAllRows();
        Matrix queries = task.getProjection(projections, Query);
        Matrix dO = task.getProjection(root.getGradient());
        Panels keys = task.stagePanels(task.getProjection(projections, Key), all);
        Panels keyColumns =
            task.stagePanels(task.getProjection(projections, Key).transposed(), all);
        Panels valueColumns =
            task.stagePanels(task.getProjection(projections, Values).transposed(), all);
        KeyGradient dK(b, task, root.getHeads());
        KeyGradient dV(b, task, root.getHeads());

        task.forEachStrip([&](Range strip) {
          Range visible = task.getVisibleKeys(strip, all);
          RowBlock scores =
              task.multiplyByKeys(queries, strip, keyColumns.from(0, visible.first), visible.count);
          RowBlock dP =
              task.multiplyByKeys(dO, strip, valueColumns.from(0, visible.first), visible.count);
          b.loop(0, strip.count, 1, [&](Expr offset) {
            ScoreRow(b, task, root, strip.first + offset, visible)
                .differentiate(scores.row(offset), dP.row(offset));
          });
          RowBlock dQ =
              task.multiplyByValues(dP, strip.count, visible.count, keys.from(visible.first, 0));
          task.storeStrip(dQ, strip, task.getProjection(gradients, Query),
                          [&](Expr) { return scale; });
          dK.add(dP, queries, strip, visible);
          dV.add(scores, dO, strip, visible);
        });
        dK.store(task.getProjection(gradients, Key), scale);
        dV.store(task.getProjection(gradients, Values), 1);
      });
}

} // namespace kiln::cpu
