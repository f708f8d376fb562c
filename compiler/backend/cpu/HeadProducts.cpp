// In int16, no accumulator can overflow. Queries and keys are scaled to a norm below 2^15, which
// bounds their product by the Cauchy–Schwarz inequality. Values are scaled to a maximum of 2^12,
// and a query's weights to a sum below 2^19.
#include "compiler/backend/cpu/HeadProducts.h"

using namespace mlir;

namespace kiln::cpu {

static constexpr double greatestValue = 1 << 12;
/// This leaves room for the error of the sum in fp32.
static constexpr double greatestWeightSum = (1 << 19) - 1024;

/// Returns the nearest integers to the products, in the low bits of 32.
static Expr roundProducts(KernelBuilder &b, Expr values, Expr factor) {
  return fma(values, factor, kernel::integerRounder).bitcast(b.getI32Type());
}

static Expr findScale(KernelBuilder &b, Pointer row, int64_t size, Part part) {
  if (part == Values) {
    // A maximum drops a NaN, but a sum of zeros keeps it.
    SmallVector<Expr> found =
        b.reduceAll(size, {{.isSum = false}, {.isSum = true}},
                    [&](const Lanes &lanes, ArrayRef<Expr> partials) {
                      Expr values = b.load(row, lanes);
                      return SmallVector{max(partials[0], max(values, 0.0 - values)),
                                         fma(values, 0.0, partials[1])};
                    });
    return fma(found[0], 1 / greatestValue, found[1]);
  }
  return sqrt(b.reduce(size, {},
                       [&](const Lanes &lanes, Expr partial) {
                         Expr values = b.load(row, lanes);
                         return fma(values, values, partial);
                       })) *
         (1.0 / INT16_MAX);
}

/// Copies at most `bound` rows of a projection as integers, padded with zeros to a K unit. Their
/// scales are padded with zeros to whole vectors.
static std::pair<RowBlock, Pointer> quantizeRows(KernelBuilder &b, const HeadTask &task,
                                                 ValueRange projections, Part part, Range rows,
                                                 int64_t bound) {
  Matrix source = task.getProjection(projections, part);
  int64_t size = task.getHeads().getSize(), width = b.getVectorWidth();
  int64_t padded = llvm::alignTo(size, std::max(width, task.getMicrokernel().getKUnit()));
  RowBlock integers = RowBlock::allocate(b, b.getI16Type(), bound + 2 * width, padded);
  Pointer scales = b.allocate(b.getF32Type(), bound + width);
  auto getRow = [&](Expr offset) { return source.data + (rows.first + offset) * source.stride; };
  b.loop(0, rows.count, 1, [&](Expr offset) {
    constexpr int64_t rowsAhead = 8;
    if (part != Query)
      b.prefetchRow(getRow(offset + rowsAhead), size, /*level=*/2);
    Expr scale = max(findScale(b, getRow(offset), size, part), kernel::minInt16Scale);
    Expr factor = 1.0 / scale;
    b.store(scales + offset, scale);
    b.forEachVector(0, size, [&](const Lanes &lanes) {
      b.store(integers.row(offset), b.getLanes(lanes.first, width),
              roundProducts(b, b.load(getRow(offset), lanes), factor));
    });
    for (int64_t first = llvm::alignTo(size, width); first < padded; first += width)
      b.store(integers.row(offset), b.getLanes(first, width), 0);
  });
  b.store(scales + rows.count, b.getLanes(0, width), 0.0);
  return {integers, scales};
}

HeadProducts::HeadProducts(KernelBuilder &builder, const HeadTask &task, ValueRange projections,
                           Range block)
    : b(builder), task(task), projections(projections), block(block),
      size(task.getHeads().getSize()), packedKeys(pack(Key)), packedValues(pack(Values)) {}

Type HeadProducts::getWeightElement() const {
  return isInt16() ? b.getF32Type() : task.getMicrokernel().getLhsElement();
}

HeadProducts::Packed HeadProducts::pack(Part part) const {
  auto stage = [&](const Matrix &rows, Range keys) {
    return task.stagePanels(part == Key ? rows.transposed() : rows, keys);
  };
  if (!isInt16())
    return {stage(task.getProjection(projections, part), block), std::nullopt};
  auto [integers, scales] =
      quantizeRows(b, task, projections, part, block, task.getBlocking().keys);
  // The copy may read whatever follows the last row, which only gives masked scores or meets
  // weights of zero. That spares it masked loads of 16 bits, which AVX2 lacks.
  Matrix rows{integers.data, integers.stride, INT32_MAX, integers.stride};
  return {stage(rows.cached(), {0, block.count}), scales};
}

RowBlock HeadProducts::multiplyByKeys(Range strip, Range keys, ArrayRef<PrefetchHint> hints) const {
  Expr skipped = keys.first - block.first;
  Panels panels = packedKeys.panels.from(0, skipped);
  if (!packedKeys.scales)
    return task.multiplyByKeys(task.getProjection(projections, Query).cached(), strip, panels,
                               keys.count, hints);

  auto [queries, scales] =
      quantizeRows(b, task, projections, Query, strip, task.getBlocking().strip);
  RowBlock scores =
      RowBlock::allocate(b, b.getF32Type(), task.getBlocking().strip, task.getBlocking().keys);
  RowBlock products{{scores.data.address, b.getI32Type()}, scores.stride};
  Expr columns = roundUp(keys.count, b.getVectorWidth());
  multiply(b, {task.getMicrokernel(), queries, panels, products, strip.count, columns, size},
           hints);
  b.loop(0, strip.count, 1, [&](Expr row) {
    Expr scale = b.load(scales + row);
    b.loop(0, columns, b.getVectorWidth(), [&](Expr first) {
      Lanes lanes = b.getLanes(first, b.getVectorWidth());
      Expr factors = b.load(*packedKeys.scales + skipped, lanes) * scale;
      b.store(scores.row(row), lanes,
              b.load(products.row(row), lanes).convert(b.getF32Type()) * factors);
    });
  });
  return scores;
}

Pointer HeadProducts::quantizeWeights(const RowBlock &weights, Expr rows, Range keys,
                                      const RowBlock &integers) const {
  int64_t width = b.getVectorWidth();
  Expr end = roundUp(keys.count, width);
  Pointer scales = b.allocate(b.getF32Type(), task.getBlocking().strip);
  auto getWeights = [&](Expr row, const Lanes &lanes) {
    return b.load(weights.row(row), lanes) *
           b.load(*packedValues.scales + (keys.first - block.first), lanes);
  };
  // Rounding adds up to a half for each key.
  double room = greatestWeightSum - static_cast<double>(task.getBlocking().keys) / 2;
  b.loop(0, rows, 1, [&](Expr row) {
    SmallVector<Expr> found = b.reduceAll(
        end, {{.isSum = true}, {.isSum = false}}, [&](const Lanes &lanes, ArrayRef<Expr> partials) {
          Expr terms = getWeights(row, lanes);
          return SmallVector{partials[0] + terms, max(partials[1], terms)};
        });
    b.store(scales + row,
            max(max(found[0] * (1 / room), found[1] * (1.0 / INT16_MAX)), kernel::minInt16Scale));
  });
  b.loop(0, rows, 1, [&](Expr row) {
    Expr factor = 1.0 / b.load(scales + row);
    b.loop(0, end, width, [&](Expr first) {
      Lanes lanes = b.getLanes(first, width);
      b.store(integers.row(row), lanes, roundProducts(b, getWeights(row, lanes), factor));
    });
    if (int64_t unit = task.getMicrokernel().getKUnit(); unit > width)
      b.loop(end, roundUp(end, unit), width,
             [&](Expr first) { b.store(integers.row(row), b.getLanes(first, width), 0); });
  });
  return scales;
}

void HeadProducts::mixValues(const RowBlock &weights, Expr rows, Range keys, const RowBlock &sums,
                             bool accumulate, ArrayRef<PrefetchHint> hints) const {
  Panels panels = packedValues.panels.from(keys.first - block.first, 0);
  if (!isInt16())
    return multiply(
        b, {task.getMicrokernel(), weights, panels, sums, rows, size, keys.count, accumulate},
        hints);

  HeadBlocking blocking = task.getBlocking();
  RowBlock integers = RowBlock::allocate(b, b.getI16Type(), blocking.strip, blocking.keys);
  Pointer scales = quantizeWeights(weights, rows, keys, integers);
  RowBlock products = RowBlock::allocate(b, b.getI32Type(), blocking.strip, size);
  multiply(b, {task.getMicrokernel(), integers, panels, products, rows, size, keys.count}, hints);
  b.loop(0, rows, 1, [&](Expr row) {
    Expr scale = b.load(scales + row);
    b.loop(0, size, b.getVectorWidth(), [&](Expr first) {
      Lanes lanes = b.getLanes(first, b.getVectorWidth());
      Expr terms = b.load(products.row(row), lanes).convert(b.getF32Type()) * scale;
      b.store(sums.row(row), lanes, accumulate ? terms + b.load(sums.row(row), lanes) : terms);
    });
  });
}

} // namespace kiln::cpu
