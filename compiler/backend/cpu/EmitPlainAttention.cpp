// Attention: the two products of its plain form, and the fused op.
#include "compiler/backend/cpu/Emitters.h"
#include "compiler/backend/cpu/HeadTask.h"

using namespace mlir;

namespace kiln::cpu {

void emit(KernelBuilder &b, graph::ScoresOp root) {
  HeadTask::forEach(b, root.getSpans(), root.getHeads(), [&](HeadTask &task) {
    Panels keys = task.stagePanels(task.getProjection(root.getKey()).transposed());
    Matrix result = task.getScores(root);
    task.forEachStrip([&](Range strip) {
      RowBlock scores = task.multiplyByKeys(task.getProjection(root.getQuery()), strip, keys);
      b.loop(0, strip.count, 1, [&](Expr offset) {
        Expr row = strip.first + offset;
        b.forEachVector(0, root.getHeads().getLength(), [&](const Lanes &lanes) {
          Expr scaled = b.load(scores.row(offset), lanes) * root.getScale().convertToDouble();
          b.store(result.data + row * result.stride, lanes,
                  task.hideKeys(scaled, row, lanes, root.getMask()));
        });
      });
    });
  });
}

void emit(KernelBuilder &b, graph::MixOp root) {
  HeadTask::forEach(b, root.getSpans(), root.getHeads(), [&](HeadTask &task) {
    Panels values = task.stagePanels(task.getProjection(root.getValue()));
    task.forEachStrip([&](Range strip) {
      RowBlock weights = task.stageStrip(task.getScores(root.getWeights()), strip, task.getLength(),
                                         root.getHeads().getLength());
      RowBlock mixed = task.mixValues(weights, strip.count, task.getLength(), values);
      task.storeStrip(mixed, strip, task.getProjection(root.getResult()), [](Expr) { return 1.0; });
    });
  });
}

/// Turns one row of products into weights that are not yet normalised, and returns their sum.
/// Hidden keys get exactly zero, so padding changes no bit of the result.
static Expr exponentiate(KernelBuilder &b, const HeadTask &task, graph::AttentionOp op,
                         Pointer scores, Expr row, Expr keys) {
  Expr end = roundUp(keys, b.getVectorWidth());
  Expr peak = b.reduce(end, vector::CombiningKind::MAXNUMF, graph::ScoresOp::hiddenScore,
                       [&](const Lanes &lanes, Expr partial) {
                         Expr score =
                             task.hideKeys(b.load(scores, lanes), row, lanes, op.getMask());
                         b.store(scores, lanes, score);
                         return max(partial, score);
                       });
  return b.reduce(end, vector::CombiningKind::ADD, 0, [&](const Lanes &lanes, Expr partial) {
    Expr weight = exp((b.load(scores, lanes) - peak) * op.getScale().convertToDouble());
    b.store(scores, lanes, weight);
    return partial + weight;
  });
}

void emit(KernelBuilder &b, graph::AttentionOp root) {
  ValueRange projections = root.getProjections();
  Pointer totals = b.allocate(b.getF32Type(), HeadTask::stripRows);
  HeadTask::forEach(b, root.getSpans(), root.getHeads(), [&](HeadTask &task) {
    Panels keys = task.stagePanels(task.getProjection(projections, 1).transposed());
    Panels values = task.stagePanels(task.getProjection(projections, 2));
    task.forEachStrip([&](Range strip) {
      RowBlock scores = task.multiplyByKeys(task.getProjection(projections, 0), strip, keys);
      Expr visible = task.getVisibleKeys(strip.first + strip.count);
      b.loop(0, strip.count, 1, [&](Expr offset) {
        b.store(totals + offset,
                exponentiate(b, task, root, scores.row(offset), strip.first + offset, visible));
      });
      task.storeStrip(task.mixValues(scores, strip.count, visible, values), strip,
                      task.getProjection(root.getResult()),
                      [&](Expr offset) { return 1.0 / b.load(totals + offset); });
    });
  });
}

} // namespace kiln::cpu
