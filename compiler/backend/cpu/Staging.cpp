// A plain copy moves one vector at a time. A transpose moves tiles of 8 x 8 elements through
// registers, in three rounds of shuffles.
#include "compiler/backend/cpu/Staging.h"

using namespace mlir;

namespace kiln::cpu {

/// The side of a tile that is transposed in registers.
static constexpr int64_t tileSize = kernel::PanelsAttr::minKUnit;

/// An 8 x 8 tile, as one vector for each row.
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
  return {b.allocate(element, llvm::alignTo(rows, tileSize) * stride), stride};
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

/// Loads `width` columns from each of `count` stored rows, with zeros outside the matrix. It also
/// prefetches those columns of later rows, a pattern that the hardware prefetcher misses.
static SmallVector<Expr> loadRowVectors(KernelBuilder &b, const Matrix &source, Expr row,
                                        Expr column, int64_t count, int64_t width) {
  constexpr int64_t rowsAhead = 16;
  for (int64_t i = rowsAhead; i < rowsAhead + count && !source.isCached; ++i)
    b.prefetchRow(source.data + (row + i) * source.stride + column, width, /*level=*/2);
  auto load = [&](bool isAtEdge) {
    SmallVector<Expr> vectors;
    for (int64_t i = 0; i < count; ++i) {
      Lanes lanes = b.getLanes(column, width);
      Expr read = row + i;
      if (isAtEdge) {
        // A masked load may fetch its cache line even if it reads no lane.
        read = min(read, source.storedRows - 1);
        Expr end = select(row + i < source.storedRows, source.storedColumns, 0);
        lanes.mask = lanes.columns < end.convert(b.getI32Type());
      }
      vectors.push_back(b.load(source.data + read * source.stride, lanes));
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

/// The round for `size` swaps the two off-diagonal quarters of every block of twice that size.
static void transposeTile(KernelBuilder &b, RegisterTile &tile) {
  for (int64_t size = 1; size < tileSize; size *= 2) {
    SmallVector<int64_t> upper, lower;
    for (int64_t lane = 0; lane < tileSize; ++lane) {
      upper.push_back(lane & size ? tileSize + lane - size : lane);
      lower.push_back(upper.back() + size);
    }
    for (int64_t i = 0; i < tileSize; ++i) {
      if (i & size)
        continue;
      Expr top = shuffle(b, tile[i], tile[i + size], upper);
      tile[i + size] = shuffle(b, tile[i], tile[i + size], lower);
      tile[i] = top;
    }
  }
}

/// Transposes the source tile by tile, in the order in which it is stored. `visit` gets each tile
/// with its position relative to the ranges.
static void forEachTile(KernelBuilder &b, const Matrix &source, Range rows, Range columns,
                        function_ref<void(Expr row, Expr column, const RegisterTile &)> visit) {
  b.loop(0, columns.count, tileSize, [&](Expr column) {
    b.loop(0, rows.count, tileSize, [&](Expr row) {
      RegisterTile tile =
          loadRowVectors(b, source, columns.first + column, rows.first + row, tileSize, tileSize);
      transposeTile(b, tile);
      visit(row, column, tile);
    });
  });
}

static void copyRows(KernelBuilder &b, const Matrix &source, Range rows, Range columns,
                     const RowBlock &destination) {
  // Too little of each row is read for the hardware prefetcher to follow.
  constexpr int64_t rowsAhead = 8;
  int64_t width = b.getVectorWidth();
  Expr stored = min(columns.count, source.storedColumns - columns.first);
  b.loop(0, rows.count, 1, [&](Expr row) {
    Pointer from = source.data + ((rows.first + row) * source.stride + columns.first);
    b.forEachVector(0, stored, [&](const Lanes &lanes) {
      if (!source.isCached)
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
  forEachTile(b, source, rows, columns, [&](Expr row, Expr column, const RegisterTile &tile) {
    for (int64_t i = 0; i < tileSize; ++i)
      b.store(destination.row(row + i), b.getLanes(column, tileSize), tile[i]);
  });
}

/// Returns the first lane of `count` rows that are `step` apart, then the second lane of each, and
/// so on.
static Expr interleave(KernelBuilder &b, const Expr *rows, int64_t count, int64_t step = 1) {
  if (count == 1)
    return *rows;
  Expr even = interleave(b, rows, count / 2, 2 * step);
  Expr odd = interleave(b, rows + step, count / 2, 2 * step);
  return {b, vector::InterleaveOp::create(b, even.value(), odd.value())};
}

/// Interleaves one vector from each row of a group, and stores the result.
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

/// If the copy converts nothing, treats the elements as integers, which loads do not widen to fp32.
/// In a transposed source the elements of a group are adjacent, so a whole group can then move as
/// one wider integer.
static void viewAsWords(KernelBuilder &b, Matrix &source, Range &rows, Panels &destination) {
  if (source.data.element != destination.data.element || destination.group == 1)
    return;
  auto fillsTiles = [&](Expr size) {
    return size.known() && *size.known() % (tileSize * destination.group) == 0;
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
  // A microkernel reads at least half a panel.
  columns.count = roundUp(columns.count, b.getVectorWidth());
  viewAsWords(b, source, rows, destination);
  if (!source.isTransposed)
    return interleaveRows(b, source, rows, columns, destination);
  forEachTile(b, source, rows, columns, [&](Expr row, Expr column, const RegisterTile &tile) {
    Panels corner = destination.from(row, column);
    for (int64_t i = 0; i < tileSize; i += destination.group)
      storeGroup(b, corner, i, 0, &tile[i], tileSize);
  });
}

void ungroup(KernelBuilder &b, const Panels &source, Range rows, Expr columns,
             const Panels &destination) {
  Lanes lanes = b.getLanes(0, b.getVectorWidth());
  int64_t bits = source.data.element.getIntOrFloatBitWidth();
  b.loop(0, rows.count, source.group, [&](Expr row) {
    b.loop(0, columns, lanes.width, [&](Expr column) {
      Expr groups = b.load({source.at(rows.first + row, column).address, b.getI32Type()}, lanes);
      for (int64_t i = 0; i < source.group; ++i) {
        Expr element = groups >> (i * bits);
        b.store(destination.at(row + i, column), lanes,
                source.data.element.isBF16() ? (element << bits).bitcast(b.getF32Type())
                                             : element.convert(source.data.element));
      }
    });
  });
}

} // namespace kiln::cpu
