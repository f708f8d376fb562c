// Rows that stay rows are copied a vector at a time. A transpose moves squares of 8 x 8 elements
// through registers, in three rounds of shuffles.
#include "compiler/backend/cpu/Staging.h"

using namespace mlir;

namespace kiln::cpu {

static constexpr int64_t transposeSize = kernel::PanelsAttr::minKUnit;

/// One vector for each row.
using RegisterTile = SmallVector<Expr>;

Matrix Matrix::of(KernelBuilder &b, Value tensor, bool isTransposed) {
  Expr columns = b.getSize(tensor.getType(), 1);
  return {b.getData(tensor), columns, b.getSize(tensor.getType(), 0), columns, isTransposed};
}

RowBlock RowBlock::allocate(KernelBuilder &b, Type element, int64_t rows, int64_t columns) {
  // An odd number of cache lines spreads the rows over all of L1's sets.
  int64_t line = plan::AllocOp::alignment * 8 / element.getIntOrFloatBitWidth();
  int64_t padded = llvm::alignTo(columns, b.getTarget().getTileColumns());
  int64_t stride = (llvm::divideCeil(padded, line) | 1) * line;
  return {b.allocate(element, llvm::alignTo(rows, transposeSize) * stride), stride};
}

Panels Panels::of(KernelBuilder &b, Value tensor) {
  kernel::PanelsAttr layout = kernel::getPanels(tensor.getType());
  return {b.getData(tensor), roundUp(b.getSize(tensor.getType(), 0), layout.getKUnit()),
          layout.getWidth(), layout.getGroup(), layout.getKUnit()};
}

Panels Panels::allocate(KernelBuilder &b, kernel::MicrokernelAttr microkernel, int64_t k,
                        int64_t columns) {
  int64_t width = b.getTarget().getTileColumns();
  int64_t padded = llvm::alignTo(k, microkernel.getKUnit());
  return {b.allocate(microkernel.getElement(), padded * llvm::alignTo(columns, width)), padded,
          width, microkernel.getGroup(), microkernel.getKUnit()};
}

Pointer Panels::at(Expr k, Expr column) const {
  Expr panelStart = (column / width * paddedK + k) * width;
  return data + (panelStart + column % width * group);
}

/// A vector of `width` from each of `count` stored rows. The same piece of later rows is
/// prefetched, since it is too short for the hardware's prefetcher to follow.
static SmallVector<Expr> loadRowVectors(KernelBuilder &b, const Matrix &source, Expr row,
                                        Expr column, int64_t count, int64_t width) {
  constexpr int64_t rowsAhead = 16;
  for (int64_t i = rowsAhead; i < rowsAhead + count; ++i)
    b.prefetchRow(source.data + (row + i) * source.stride + column, width, /*level=*/2);
  auto load = [&](bool isAtEdge) {
    SmallVector<Expr> vectors;
    for (int64_t i = 0; i < count; ++i) {
      Lanes lanes = b.getLanes(column, width);
      if (isAtEdge) {
        Expr end = select(row + i < source.storedRows, source.storedColumns, 0);
        lanes.mask = lanes.columns < end.convert(b.getI32Type());
      }
      vectors.push_back(b.load(source.data + (row + i) * source.stride, lanes));
    }
    return vectors;
  };
  Expr rowsInside = row + (count - 1) < source.storedRows;
  Expr columnsInside = column + (width - 1) < source.storedColumns;
  return b.choose(
      rowsInside & columnsInside, [&] { return load(false); }, [&] { return load(true); });
}

static Expr shuffle(KernelBuilder &b, Expr first, Expr second, ArrayRef<int64_t> lanes) {
  return {b, vector::ShuffleOp::create(b, first.value(), second.value(), lanes)};
}

/// Each round exchanges the two off-diagonal quarters of every block of twice its size.
static void transposeInRegisters(KernelBuilder &b, RegisterTile &registers) {
  for (int64_t size = 1; size < transposeSize; size *= 2) {
    SmallVector<int64_t> upper, lower;
    for (int64_t lane = 0; lane < transposeSize; ++lane) {
      upper.push_back(lane & size ? transposeSize + lane - size : lane);
      lower.push_back(upper.back() + size);
    }
    for (int64_t i = 0; i < transposeSize; ++i) {
      if (i & size)
        continue;
      Expr top = shuffle(b, registers[i], registers[i + size], upper);
      registers[i + size] = shuffle(b, registers[i], registers[i + size], lower);
      registers[i] = top;
    }
  }
}

/// Visits the squares of a transpose in the order in which they are stored, with their place in the
/// ranges.
static void
forEachTransposedTile(KernelBuilder &b, const Matrix &source, Range rows, Range columns,
                      function_ref<void(Expr row, Expr column, const RegisterTile &)> visit) {
  b.loop(0, columns.count, transposeSize, [&](Expr column) {
    b.loop(0, rows.count, transposeSize, [&](Expr row) {
      RegisterTile registers = loadRowVectors(b, source, columns.first + column, rows.first + row,
                                              transposeSize, transposeSize);
      transposeInRegisters(b, registers);
      visit(row, column, registers);
    });
  });
}

static void copyRows(KernelBuilder &b, const Matrix &source, Range rows, Range columns,
                     const RowBlock &destination) {
  // The pieces of rows are too short for the hardware's prefetcher to follow.
  constexpr int64_t rowsAhead = 8;
  int64_t width = b.getVectorWidth();
  Expr stored = min(columns.count, source.storedColumns - columns.first);
  b.loop(0, rows.count, 1, [&](Expr row) {
    Pointer from = source.data + ((rows.first + row) * source.stride + columns.first);
    b.forEachVector(0, stored, [&](const Lanes &lanes) {
      b.prefetchRow(from + (source.stride * rowsAhead + lanes.first), width, /*level=*/2);
      b.store(destination.row(row), b.getLanes(lanes.first, width), b.load(from, lanes));
    });
    b.loop(roundUp(stored, width), columns.count, width,
           [&](Expr first) { b.store(destination.row(row), b.getLanes(first, width), 0); });
  });
}

void stage(KernelBuilder &b, const Matrix &source, Range rows, Range columns,
           const RowBlock &destination) {
  if (!source.isTransposed)
    return copyRows(b, source, rows, columns, destination);
  forEachTransposedTile(
      b, source, rows, columns, [&](Expr row, Expr column, const RegisterTile &registers) {
        for (int64_t i = 0; i < transposeSize; ++i)
          b.store(destination.row(row + i), b.getLanes(column, transposeSize), registers[i]);
      });
}

/// The first lane of `count` rows that lie `step` apart, then the second lane of each, and so on.
static Expr interleave(KernelBuilder &b, const Expr *rows, int64_t count, int64_t step = 1) {
  if (count == 1)
    return *rows;
  Expr even = interleave(b, rows, count / 2, 2 * step);
  Expr odd = interleave(b, rows + step, count / 2, 2 * step);
  return {b, vector::InterleaveOp::create(b, even.value(), odd.value())};
}

/// Stores a vector from each row of a group.
static void storeGroup(KernelBuilder &b, const Panels &destination, Expr k, Expr column,
                       const Expr *vectors, int64_t width) {
  b.store(destination.at(k, column), b.getLanes(0, width * destination.group),
          interleave(b, vectors, destination.group));
}

static void interleaveRows(KernelBuilder &b, const Matrix &source, Range rows, Range columns,
                           const Panels &destination) {
  int64_t width = b.getVectorWidth(), group = destination.group;
  b.loop(0, rows.count, group, [&](Expr row) {
    b.loop(0, columns.count, width, [&](Expr column) {
      auto vectors =
          loadRowVectors(b, source, rows.first + row, columns.first + column, group, width);
      storeGroup(b, destination, row, column, vectors.data(), width);
    });
  });
}

/// Where no type changes, elements move as integers, which are not widened on their way. The steps
/// of a group lie side by side in a transpose, so whole groups can move as one.
static void viewAsWords(KernelBuilder &b, Matrix &source, Range &rows, Panels &destination) {
  if (source.data.element != destination.data.element || destination.group == 1)
    return;
  auto fillsTiles = [&](Expr size) {
    return size.known() && *size.known() % (transposeSize * destination.group) == 0;
  };
  std::array sizes{&source.stride, &source.storedColumns, &rows.first, &rows.count,
                   &destination.paddedK};
  int64_t bits = source.data.element.getIntOrFloatBitWidth();
  if (source.isTransposed && llvm::all_of(llvm::make_pointee_range(sizes), fillsTiles)) {
    for (Expr *size : sizes)
      *size = *size / destination.group;
    bits *= std::exchange(destination.group, 1);
  }
  source.data.element = destination.data.element = b.getIntegerType(bits);
}

void stage(KernelBuilder &b, Matrix source, Range rows, Range columns, Panels destination) {
  rows.count = roundUp(rows.count, destination.kUnit);
  // A tile reads at least half a panel.
  columns.count = roundUp(columns.count, b.getVectorWidth());
  viewAsWords(b, source, rows, destination);
  if (!source.isTransposed)
    return interleaveRows(b, source, rows, columns, destination);
  forEachTransposedTile(b, source, rows, columns,
                        [&](Expr row, Expr column, const RegisterTile &registers) {
                          Panels corner = destination.from(row, column);
                          for (int64_t i = 0; i < transposeSize; i += destination.group)
                            storeGroup(b, corner, i, 0, &registers[i], transposeSize);
                        });
}

} // namespace kiln::cpu
