// The gradients of fused attention. A task has one head of one sequence, and so owns all that it
// adds to. For each block of keys it goes through the strips of queries, and recomputes their
// weights from the saved log-sum-exp.
#include "compiler/backend/cpu/Emitters.h"
#include "compiler/backend/cpu/KeySums.h"
#include "compiler/backend/cpu/ScoreRow.h"

using namespace mlir;

namespace kiln::cpu {
namespace {

class BackwardTask {
public:
  BackwardTask(KernelBuilder &builder, const HeadTask &task, graph::AttentionGradOp op)
      : b(builder), task(task), op(op), scale(op.getScale().convertToDouble()),
        queries(task.getProjection(op.getProjections(), Query).cached()),
        dO(task.getProjection(op.getGradient()).cached()),
        deltas(b.allocate(b.getF32Type(), op.getHeads().getLength())) {}

  void emit() {
    clearTermGradients();
    int64_t step = task.getBlocking().keys;
    b.loop(0, task.getLength(), step,
           [&](Expr key) { addBlock({key, min(task.getLength() - key, step)}); });
  }

private:
  void clearTermGradients() {
    for (Value gradient : op.getGradients().drop_front(op.getProjections().size())) {
      Matrix terms = task.getPerHead(gradient);
      b.loop(0, task.getLength(), 1, [&](Expr row) {
        b.forEachVector(0, terms.storedColumns, [&](const Lanes &lanes) {
          b.store(terms.data + row * terms.stride, lanes, 0.0);
        });
      });
    }
  }

  /// The sum of P · dP over a query's keys equals the dot product of its dO and its result.
  void findDeltas(Range strip) {
    Matrix output = task.getProjection(op.getOutput());
    b.loop(strip.first, strip.first + strip.count, 1, [&](Expr row) {
      b.store(deltas + row,
              b.reduce(op.getHeads().getSize(), {}, [&](const Lanes &lanes, Expr partial) {
                return fma(b.load(dO.data + row * dO.stride, lanes),
                           b.load(output.data + row * output.stride, lanes), partial);
              }));
    });
  }

  void addBlock(Range block) {
    ValueRange projections = op.getProjections(), gradients = op.getProjectionGradients();
    Panels keys = task.stagePanels(task.getProjection(projections, Key), block);
    Panels keyColumns =
        task.stagePanels(task.getProjection(projections, Key).transposed().cached(), block);
    Panels valueColumns =
        task.stagePanels(task.getProjection(projections, Values).transposed(), block);
    KeySums dK(b, task, block), dV(b, task, block);
    Panels weights = KeySums::allocateWeights(b, task), dS = KeySums::allocateWeights(b, task);

    task.forEachStrip([&](Range strip) {
      Range visible = task.getVisibleKeys(strip, block);
      Expr skipped = visible.first - block.first;
      b.when(0 < visible.count, [&] {
        RowBlock scores =
            task.multiplyByKeys(queries, strip, keyColumns.from(0, skipped), visible.count,
                                task.hintRows(strip, op.getGradient()));
        RowBlock dP = task.multiplyByKeys(dO, strip, valueColumns.from(0, skipped), visible.count,
                                          task.hintRows(strip, op.getOutput()));
        Expr isFirst = block.first < task.getFirstKey(strip.first) + 1;
        b.when(isFirst, [&] { findDeltas(strip); });
        differentiate(strip, visible, scores, dP, weights, dS);
        addToQueries(task.multiplyByValues(dP, strip.count, visible.count, keys.from(skipped, 0),
                                           task.hintRows(strip, gradients, Query)),
                     strip, isFirst);
        dK.add(dS, queries, strip, visible);
        dV.add(weights, dO, strip, visible, task.hintNextStrip(strip, projections, Query));
      });
    });
    dK.store(task.getProjection(gradients, Key), scale);
    dV.store(task.getProjection(gradients, Values), 1);
  }

  void differentiate(Range strip, Range keys, const RowBlock &scores, const RowBlock &dP,
                     const Panels &weights, const Panels &dS) {
    Matrix logSumExp = task.getPerHead(op.getLogSumExp());
    b.loop(0, strip.count, 1, [&](Expr offset) {
      Expr row = strip.first + offset;
      ScoreRow(b, task, op, row, keys)
          .differentiate(scores.row(offset), dP.row(offset),
                         b.load(logSumExp.data + row * logSumExp.stride), b.load(deltas + row),
                         weights.from(offset, 0), dS.from(offset, 0));
    });
    for (const Panels &panels : {weights, dS})
      KeySums::padWeights(b, panels, strip.count, keys.count);
  }

  /// The first block of keys that a strip sees writes its dQ, and the later ones add to it.
  void addToQueries(const RowBlock &term, Range strip, Expr isFirst) {
    Matrix dQ = task.getProjection(op.getProjectionGradients(), Query);
    b.when(isFirst, [&] { task.storeStrip(term, strip, dQ, [&](Expr) { return scale; }); });
    if (task.getBlocking().keys == op.getHeads().getLength())
      return;
    b.loop(0, select(isFirst, 0, strip.count), 1, [&](Expr offset) {
      Pointer row = dQ.data + (strip.first + offset) * dQ.stride;
      b.forEachVector(0, op.getHeads().getSize(), [&](const Lanes &lanes) {
        b.store(row, lanes, fma(b.load(term.row(offset), lanes), scale, b.load(row, lanes)));
      });
    });
  }

  KernelBuilder &b;
  const HeadTask &task;
  graph::AttentionGradOp op;
  double scale;
  Matrix queries, dO;
  Pointer deltas;
};

} // namespace

void emit(KernelBuilder &b, graph::AttentionGradOp root) {
  int64_t length = root.getHeads().getLength();
  // A block has three packed operands and two accumulators, which share L2 with four strips.
  int64_t keyBlock = std::max<int64_t>(
      HeadTask::countRowsInL2(b.getTarget(), root.getHeads(), /*matrices=*/8), 128);
  HeadBlocking blocking{length, std::min(length, keyBlock), HeadTask::longStrip};
  HeadTask::forEach(b, root.getSpans(), root.getHeads(), blocking, b.getF32Type(),
                    [&](HeadTask &task) { BackwardTask(b, task, root).emit(); });
}

} // namespace kiln::cpu
