// The building blocks of the attention kernels.
#include "compiler/backend/cpu/HeadTask.h"

#include <numeric>

using namespace mlir;

namespace kiln::cpu {

/// The queries in each task, if `groups` heads have at most `longest` each. Without a window, the
/// blocks of keys are the same for every query, so this choice changes no bit of the result. It can
/// then give each thread several tasks, as long as they still amortize packing the keys.
static Expr chooseQueriesPerTask(KernelBuilder &b, graph::HeadsAttr heads, HeadBlocking blocking,
                                 Expr groups, Expr longest) {
  if (heads.getWindow())
    return blocking.queries;
  constexpr int64_t tasksPerThread = 4, minQueries = 384;
  Expr wanted = min(ceilDiv(tasksPerThread * b.getThreads(), max(groups, 1)), longest / minQueries);
  // Even a single strip is better than an idle thread.
  Expr forIdleThreads = min(b.getThreads() / max(groups, 1), longest / blocking.strip);
  Expr blocks = max(max(wanted, forIdleThreads), ceilDiv(longest, blocking.queries));
  return roundUp(ceilDiv(longest, blocks), blocking.strip);
}

void HeadTask::forEach(KernelBuilder &b, Value spans, graph::HeadsAttr heads, HeadBlocking blocking,
                       Type element, function_ref<void(HeadTask &)> task) {
  auto getEdge = [&](Expr sequence, bool isEnd) {
    return b.load(b.getData(spans) + (sequence * 2 + isEnd)).convert(b.getIndexType());
  };
  auto getLength = [&](Expr sequence) {
    return getEdge(sequence, true) - getEdge(sequence, false);
  };
  // Every sequence has as many tasks as the longest of this call needs.
  Expr sequences = b.getSize(spans.getType(), 0), groups = sequences * heads.getCount();
  Expr blocks = 1, queriesPerTask = heads.getLength();
  bool isBlocked = blocking.splitsQueries;
  if (isBlocked) {
    Expr longest = b.fold(0, sequences, 1, {b, b.toIndex(1)},
                          [&](Expr sequence, Expr most) { return max(most, getLength(sequence)); });
    queriesPerTask = chooseQueriesPerTask(b, heads, blocking, groups, longest);
    blocks = ceilDiv(longest, queriesPerTask);
  }

  auto describe = [&](Expr number) {
    Expr sequence = number / heads.getCount() / blocks, length = getLength(sequence);
    Expr first = isBlocked ? number / heads.getCount() % blocks * queriesPerTask : 0;
    return HeadTask(b, heads, blocking, b.getTarget().getMicrokernel(element),
                    getEdge(sequence, false), length, number % heads.getCount(),
                    {first, isBlocked ? min(length - first, queriesPerTask) : length});
  };
  Expr count = groups * blocks;
  b.forEachTask(count, [&](Expr number) {
    HeadTask own = describe(number), upcoming = describe(min(number + b.getThreads(), count - 1));
    own.upcoming = &upcoming;
    b.when(0 < own.queries.count, [&] { task(own); });
  });
}

void HeadTask::forEachBlock(KernelBuilder &b, Type tensor, graph::HeadsAttr heads,
                            HeadBlocking blocking, function_ref<void(HeadTask &)> task) {
  Expr rows = b.getSize(tensor, 0);
  b.forEachTask(ceilDiv(rows, blocking.queries) * heads.getCount(), [&](Expr number) {
    Expr first = number / heads.getCount() * blocking.queries;
    Expr length = min(rows - first, blocking.queries);
    HeadTask own(b, heads, blocking, b.getTarget().getMicrokernel(b.getF32Type()), first, length,
                 number % heads.getCount(), {0, length});
    task(own);
  });
}

PrefetchHint HeadTask::hintRows(Range rows, ValueRange tensors, int64_t part) const {
  Matrix projection = getProjection(tensors, part);
  return {projection.data + rows.first * projection.stride,
          projection.stride,
          graph::clamp(length - rows.first, 0, rows.count),
          heads.getSize(),
          blocking.strip,
          heads.getSize()};
}

PrefetchHint HeadTask::hintNextStrip(Range strip, ValueRange tensors, int64_t part) const {
  Expr next = strip.first + strip.count, isOwn = next < queries.first + queries.count;
  HeadTask owner(b, heads, blocking, microkernel, select(isOwn, first, upcoming->first),
                 select(isOwn, length, upcoming->length), select(isOwn, head, upcoming->head),
                 queries);
  return owner.hintRows({select(isOwn, next, upcoming->queries.first), blocking.strip}, tensors,
                        part);
}

PrefetchHint HeadTask::hintNextTask(Range strip, ValueRange tensors, int64_t part) const {
  // The four matrices of a longer sequence would be evicted again before that task starts.
  Expr fits = length < countRowsInL2(b.getTarget(), heads, /*matrices=*/8);
  return upcoming->hintRows(
      {strip.first - queries.first + upcoming->queries.first, select(fits, blocking.strip, 0)},
      tensors, part);
}

void HeadTask::prefetchNextTask(Expr row, Range columns, ValueRange tensors, int64_t part) const {
  Matrix projection = upcoming->getProjection(tensors, part);
  b.prefetchRow(projection.data +
                    ((upcoming->queries.first + row) * projection.stride + columns.first),
                *columns.count.known(), /*level=*/2);
}

Pointer HeadTask::getRowValues(Value tensor) const {
  ArrayRef<int64_t> features = cast<ShapedType>(tensor.getType()).getShape().drop_front();
  return b.getData(tensor) + first * ShapedType::getNumElements(features);
}

Matrix HeadTask::getProjection(ValueRange tensors, int64_t part) const {
  bool areSideBySide = tensors.size() == 1;
  Value tensor = tensors[areSideBySide ? 0 : part];
  int64_t stride = cast<ShapedType>(tensor.getType()).getDimSize(1);
  Expr own = stride < heads.getWidth() ? head / heads.getGroup() : head;
  Expr column = own * heads.getSize() + (areSideBySide ? part * heads.getWidth() : 0);
  if (graph::RowsAttr rows = graph::getRows(tensor.getType()); rows.getFixed())
    return {b.getData(tensor) + column, stride, rows.getBound(), heads.getSize()};
  return {b.getData(tensor) + (first * stride + column), stride, length, heads.getSize()};
}

Matrix HeadTask::getPerHead(Value tensor) const {
  int64_t columns =
      ShapedType::getNumElements(cast<ShapedType>(tensor.getType()).getShape().drop_front(2));
  Expr row = first * heads.getCount() + head;
  return {b.getData(tensor) + row * columns, heads.getCount() * columns, length, columns};
}

Panels HeadTask::stagePanels(const Matrix &projection, Range keys) const {
  std::array<int64_t, 2> bounds{blocking.keys, heads.getSize()};
  std::array<Range, 2> ranges{keys, Range{0, heads.getSize()}};
  int kAxis = projection.isTransposed ? 1 : 0;
  Panels panels = Panels::allocate(b, microkernel, bounds[kAxis], bounds[1 - kAxis]);
  panels.paddedK = roundUp(ranges[kAxis].count, microkernel.getKUnit());
  stage(b, projection, ranges[kAxis], ranges[1 - kAxis], panels);
  return panels;
}

RowBlock HeadTask::stageStrip(const Matrix &source, Range strip, Expr columns,
                              int64_t bound) const {
  RowBlock block = RowBlock::allocate(b, microkernel.getLhsElement(), blocking.strip, bound);
  stage(b, source, strip, {0, roundUp(columns, microkernel.getKUnit())}, block);
  return block;
}

void HeadTask::forEachStrip(function_ref<void(Range)> body) const {
  Expr end = queries.first + queries.count;
  b.loop(queries.first, end, blocking.strip,
         [&](Expr row) { body({row, min(end - row, blocking.strip)}); });
}

Expr HeadTask::getFirstKey(Expr query) const {
  return heads.getWindow() ? max(query - *heads.getWindow(), 0) : 0;
}

Expr HeadTask::getEndOfKeys(Expr end) const {
  if (heads.getCausal())
    return end;
  return heads.getWindow() ? min(end + *heads.getWindow(), length) : length;
}

Range HeadTask::getVisibleKeys(Range strip, Range block) const {
  Expr firstKey = block.first;
  if (heads.getWindow()) {
    int64_t unit = std::lcm(b.getTarget().getTileColumns(), microkernel.getKUnit());
    firstKey = firstKey + max(getFirstKey(strip.first) - block.first, 0) / unit * unit;
  }
  return {firstKey,
          min(getEndOfKeys(strip.first + strip.count), block.first + block.count) - firstKey};
}

RowBlock HeadTask::multiplyByKeys(const Matrix &projection, Range strip, const Panels &keys,
                                  Expr count, ArrayRef<PrefetchHint> hints) const {
  RowBlock rows = stageStrip(projection, strip, heads.getSize(), heads.getSize());
  RowBlock scores = RowBlock::allocate(b, b.getF32Type(), blocking.strip, blocking.keys);
  Expr columns = roundUp(count, b.getVectorWidth());
  multiply(b, {microkernel, rows, keys, scores, strip.count, columns, heads.getSize()}, hints);
  return scores;
}

RowBlock HeadTask::multiplyByValues(const RowBlock &weights, Expr rows, Expr k,
                                    const Panels &values, ArrayRef<PrefetchHint> hints) const {
  RowBlock result = RowBlock::allocate(b, b.getF32Type(), blocking.strip, heads.getSize());
  multiply(b, {microkernel, weights, values, result, rows, heads.getSize(), k}, hints);
  return result;
}

Expr HeadTask::maskKeys(Expr scores, Expr row, const Lanes &keys, Value mask,
                        double replacement) const {
  Expr isVisible = keys.columns < getEndOfKeys(row + 1).convert(b.getI32Type());
  if (heads.getWindow())
    isVisible = isVisible & ((getFirstKey(row) - 1).convert(b.getI32Type()) < keys.columns);
  if (mask) {
    Lanes visible = keys;
    visible.mask = isVisible;
    isVisible = 0 < b.load(b.getData(mask) + first, visible);
  }
  return select(isVisible, scores, replacement);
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
