// The two matmuls of unfused attention: Q·Kᵀ and P·V.
#include "compiler/backend/cpu/Emitters.h"
#include "compiler/backend/cpu/HeadTask.h"

using namespace mlir;

namespace kiln::cpu {

void emit(KernelBuilder &b, graph::ScoresOp root) {
  HeadTask::forEach(
      b, root.getSpans(), root.getHeads(),
      HeadTask::unblocked(root.getHeads(), HeadTask::shortStrip), b.getF32Type(),
      [&](HeadTask &task) {
        Panels keys =
            task.stagePanels(task.getProjection(root.getKey()).transposed(), task.getAllRows());
        Matrix result = task.getScores(root);
        task.forEachStrip([&](Range strip) {
          RowBlock scores = task.multiplyByKeys(task.getProjection(root.getQuery()), strip, keys,
                                                task.getEndOfKeys(strip.first + strip.count));
          b.loop(0, strip.count, 1, [&](Expr offset) {
            Expr row = strip.first + offset;
            b.forEachVector(0, root.getHeads().getLength(), [&](const Lanes &lanes) {
              Expr scaled = b.load(scores.row(offset), lanes) * root.getScale().convertToDouble();
              b.store(result.data + row * result.stride, lanes,
                      task.maskKeys(scaled, row, lanes, root.getMask(), root.getMaskedValue()));
            });
          });
        });
      });
}

void emit(KernelBuilder &b, graph::PvOp root) {
  HeadTask::forEach(
      b, root.getSpans(), root.getHeads(),
      HeadTask::unblocked(root.getHeads(), HeadTask::shortStrip), b.getF32Type(),
      [&](HeadTask &task) {
        Panels values = task.stagePanels(task.getProjection(root.getValue()), task.getAllRows());
        Matrix source = task.getScores(root.getWeights());
        source.isTransposed = root.getTransposed();
        task.forEachStrip([&](Range strip) {
          RowBlock weights =
              task.stageStrip(source, strip, task.getLength(), root.getHeads().getLength());
          task.storeStrip(task.multiplyByValues(weights, strip.count, task.getLength(), values),
                          strip, task.getProjection(root.getResult()),
                          [&](Expr) { return root.getScale().convertToDouble(); });
        });
      });
}

} // namespace kiln::cpu
