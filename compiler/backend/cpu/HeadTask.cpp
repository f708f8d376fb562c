// The building blocks of the attention kernels.
#include "compiler/backend/cpu/HeadTask.h"

using namespace mlir;

namespace kiln::cpu {

void HeadTask::forEach(KernelBuilder &b, Value spans, graph::HeadsAttr heads, int64_t stripRows,
                       Type element, function_ref<void(HeadTask &)> task) {
  auto describe = [&](Expr number) {
    Pointer span = b.getData(spans) + number / heads.getCount() * 2;
    Expr first = b.load(span).convert(b.getIndexType());
    Expr length = b.load(span + 1).convert(b.getIndexType()) - first;
    return HeadTask(b, heads, stripRows, b.getTarget().getMicrokernel(element), first, length,
                    number % heads.getCount());
  };
  Expr count = b.getSize(spans.getType(), 0) * heads.getCount();
  b.forEachTask(count, [&](Expr number) {
    HeadTask own = describe(number), upcoming = describe(min(number + b.getThreads(), count - 1));
    own.upcoming = &upcoming;
    task(own);
  });
}

void HeadTask::prefetchUpcoming(Expr row, ValueRange tensors, int64_t parts) const {
  for (int64_t part = 0; part < parts; ++part) {
    Matrix projection = upcoming->getProjection(tensors, part);
    b.prefetchRow(projection.data + row * projection.stride, heads.getSize(), /*level=*/2);
  }
}

Expr HeadTask::loadRowValue(Value tensor, Expr row) const {
  return b.load(b.getData(tensor) + (first + row));
}

Matrix HeadTask::getProjection(ValueRange tensors, int64_t part) const {
  bool areSideBySide = tensors.size() == 1;
  Value tensor = tensors[areSideBySide ? 0 : part];
  Expr stride = b.getSize(tensor.getType(), 1);
  Expr column = head * heads.getSize() + (areSideBySide ? part * heads.getWidth() : 0);
  return {b.getData(tensor) + (first * stride + column), stride, length, heads.getSize()};
}

Matrix HeadTask::getScores(Value tensor) const {
  Expr row = first * heads.getCount() + head;
  return {b.getData(tensor) + row * heads.getLength(), heads.getCount() * heads.getLength(), length,
          length};
}

Panels HeadTask::stagePanels(const Matrix &projection) const {
  std::array<int64_t, 2> bounds{heads.getLength(), heads.getSize()};
  std::array<Range, 2> ranges{Range{0, length}, Range{0, heads.getSize()}};
  int kAxis = projection.isTransposed ? 1 : 0;
  Panels panels = Panels::allocate(b, microkernel, bounds[kAxis], bounds[1 - kAxis]);
  panels.paddedK = roundUp(ranges[kAxis].count, microkernel.getKUnit());
  stage(b, projection, ranges[kAxis], ranges[1 - kAxis], panels);
  return panels;
}

RowBlock HeadTask::stageStrip(const Matrix &source, Range strip, Expr columns,
                              int64_t bound) const {
  RowBlock block = RowBlock::allocate(b, microkernel.getLhsElement(), stripRows, bound);
  stage(b, source, strip, {0, roundUp(columns, microkernel.getKUnit())}, block);
  return block;
}

void HeadTask::forEachStrip(function_ref<void(Range)> body) const {
  b.loop(0, length, stripRows, [&](Expr row) { body({row, min(length - row, stripRows)}); });
}

RowBlock HeadTask::multiplyByKeys(const Matrix &projection, Range strip, const Panels &keys) const {
  RowBlock rows = stageStrip(projection, strip, heads.getSize(), heads.getSize());
  RowBlock scores = RowBlock::allocate(b, b.getF32Type(), stripRows, heads.getLength());
  Expr columns = roundUp(getVisibleKeys(strip.first + strip.count), b.getVectorWidth());
  multiply(b, {microkernel, rows, keys, scores, strip.count, columns, heads.getSize()});
  return scores;
}

RowBlock HeadTask::multiplyByValues(const RowBlock &weights, Expr rows, Expr k,
                                    const Panels &values) const {
  RowBlock result = RowBlock::allocate(b, b.getF32Type(), stripRows, heads.getSize());
  multiply(b, {microkernel, weights, values, result, rows, heads.getSize(), k});
  return result;
}

Expr HeadTask::maskKeys(Expr scores, Expr row, const Lanes &keys, Value mask) const {
  Expr isVisible = keys.columns < getVisibleKeys(row + 1).convert(b.getI32Type());
  if (mask) {
    Lanes visible = keys;
    visible.mask = isVisible;
    isVisible = 0 < b.load(b.getData(mask) + first, visible);
  }
  return select(isVisible, scores, graph::ScoresOp::maskedScore);
}

void HeadTask::storeStrip(const RowBlock &block, Range strip, const Matrix &destination,
                          function_ref<Expr(Expr)> getFactor) const {
  b.loop(0, strip.count, 1, [&](Expr offset) {
    Expr factor = getFactor(offset);
    Pointer row = destination.data + (strip.first + offset) * destination.stride;
    b.forEachVector(0, heads.getSize(), [&](const Lanes &lanes) {
      b.store(row, lanes, b.load(block.row(offset), lanes) * factor);
    });
  });
}

} // namespace kiln::cpu
