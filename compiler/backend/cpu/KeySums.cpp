// The accumulators have a row for each feature of the head, and a column for each key.
#include "compiler/backend/cpu/KeySums.h"

using namespace mlir;

namespace kiln::cpu {

KeySums::KeySums(KernelBuilder &builder, const HeadTask &task, Range block)
    : b(builder), task(task), block(block), size(task.getHeads().getSize()),
      accumulators(RowBlock::allocate(b, b.getF32Type(), size, task.getBlocking().keys)) {
  int64_t width = b.getVectorWidth();
  b.loop(0, size, 1, [&](Expr row) {
    b.loop(0, roundUp(block.count, b.getTarget().getTileColumns()), width,
           [&](Expr first) { b.store(accumulators.row(row), b.getLanes(first, width), 0.0); });
  });
}

Panels KeySums::allocateWeights(KernelBuilder &b, const HeadTask &task) {
  // A row has a part in each panel. An odd distance spreads those over L1's sets.
  int64_t rows = task.getBlocking().strip + 1;
  Panels weights = Panels::allocate(b, task.getMicrokernel(), rows, task.getBlocking().keys);
  weights.paddedK = rows;
  return weights;
}

void KeySums::padWeights(KernelBuilder &b, const Panels &weights, Expr rows, Expr keys) {
  Lanes lanes = b.getLanes(0, b.getVectorWidth());
  b.loop(0, roundUp(keys, weights.width), lanes.width, [&](Expr column) {
    b.loop(select(column < keys, rows, 0), roundUp(rows, weights.kUnit), 1,
           [&](Expr row) { b.store(weights.at(row, column), lanes, 0.0); });
  });
}

void KeySums::add(const Panels &weights, const Matrix &projection, Range strip, Range keys,
                  ArrayRef<PrefetchHint> hints) const {
  RowBlock lhs = RowBlock::allocate(b, b.getF32Type(), size, task.getBlocking().strip);
  stage(b, projection.transposed(), {0, size}, strip, lhs);
  multiply(b,
           {task.getMicrokernel(), lhs, weights, accumulators.from(0, keys.first - block.first),
            size, keys.count, strip.count, /*accumulate=*/1},
           hints);
}

void KeySums::store(const Matrix &destination, double scale) const {
  constexpr int64_t step = HeadTask::shortStrip;
  Matrix sums{accumulators.data, accumulators.stride, size, accumulators.stride};
  RowBlock rows = RowBlock::allocate(b, b.getF32Type(), step, size);
  b.loop(0, block.count, step, [&](Expr first) {
    Expr count = min(block.count - first, step);
    stage(b, sums.transposed().cached(), {first, count}, {0, size}, rows);
    task.storeStrip(rows, {block.first + first, count}, destination, [&](Expr) { return scale; });
  });
}

} // namespace kiln::cpu
