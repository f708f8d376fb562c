// A block's tile of a matmul in fp32 arithmetic, whose operands may have any size and format.
#pragma once

#include "kernels/cuda/Device.h"

namespace kiln::cuda {

/// An operand of a matmul. `extent` is its size in the dimension other than K.
struct Operand {
  Matrix matrix;
  int extent;
  /// Whether K indexes the stored rows. If not, it indexes the stored columns.
  bool isRowPerK;
};

/// Each thread has 4 x 4 accumulators, and 16 consecutive threads have the same rows. The whole
/// block must call the methods that multiply.
class OutputTile {
public:
  static constexpr int side = 4, threadsPerRow = plainTileSize / side;

  OutputTile(Word shared, int firstRow, int firstColumn)
      : firstRow(firstRow), firstColumn(firstColumn), shared(shared) {}

  /// The tile that the block's x selects in a result of this many columns.
  static OutputTile ofBlock(Word shared, int columns) {
    int across = (columns + plainTileSize - 1) / plainTileSize;
    return {shared, blockX() / across * plainTileSize, blockX() % across * plainTileSize};
  }

  void multiply(const Operand &lhs, const Operand &rhs, int totalK) {
#pragma nounroll
    for (int first = 0; first < totalK; first += plainKBlock) {
      stage(0, lhs, firstRow, first, totalK);
      stage(1, rhs, firstColumn, first, totalK);
      addStaged(lhs.extent);
    }
  }

  /// The left operand is another tile with the same rows, of which those below `rows` matter. Its
  /// columns are the rows of `rhs`, which has `totalK` in all.
  void multiply(const OutputTile &lhs, int rows, const Operand &rhs, int totalK) {
#pragma nounroll
    for (int k = 0; k < min(plainTileSize, totalK - lhs.firstColumn); k += plainKBlock) {
      if (ownColumn() / plainKBlock * plainKBlock == k)
        forEachOwn([&](int i, int j) {
          staged<float>(0, ownColumn() % plainKBlock + j, ownRow() + i) = lhs.values[i][j];
        });
      stage(1, rhs, firstColumn, lhs.firstColumn + k, totalK);
      addStaged(rows);
    }
  }

  /// The row and the column in the whole result of this thread's element `values[i][j]`.
  int row(int i) const { return firstRow + ownRow() + i; }
  int column(int j) const { return firstColumn + ownColumn() + j; }

  static void forEachOwn(auto step) {
    repeat<side * side>([&](int i) { step(i / side, i % side); });
  }

  /// Calls write(row, column, value) for this thread's elements within `rows` x `columns`.
  void forEach(int rows, int columns, auto write) const {
    forEachOwn([&](int i, int j) {
      if (row(i) < rows && column(j) < columns)
        write(row(i), column(j), values[i][j]);
    });
  }

  /// Combines a value over the threads that share this thread's rows. The whole warp must call it.
  static float overRow(float value, auto combine) {
#pragma unroll
    for (int bit = 1; bit < threadsPerRow; bit *= 2)
      value = combine(value, exchange(value, bit));
    return value;
  }

  const int firstRow, firstColumn;
  float values[side][side] = {};

private:
  using Four = float __attribute__((ext_vector_type(side)));

  static int ownRow() { return thread() / threadsPerRow * side; }
  static int ownColumn() { return thread() % threadsPerRow * side; }

  template <typename T>
  __attribute__((address_space(3))) T &staged(int operand, int step, int index) const {
    Word address = shared + ((operand * plainKBlock + step) * plainStride + index) * 4;
    return *reinterpret_cast<__attribute__((address_space(3))) T *>(Offset{address});
  }

  /// Copies one K block to shared memory. Adjacent threads read adjacent elements in either layout.
  void stage(int operand, const Operand &source, int firstIndex, int firstK, int totalK) const {
#pragma unroll
    for (int base = 0; base < plainTileSize * plainKBlock; base += plainThreads) {
      int i = base + thread();
      int step = source.isRowPerK ? i / plainTileSize : i % plainKBlock;
      int index = source.isRowPerK ? i % plainTileSize : i / plainKBlock;
      int k = firstK + step, n = firstIndex + index;
      float value = 0;
      if (k < totalK && n < source.extent)
        value = source.isRowPerK ? source.matrix.read(k, n) : source.matrix.read(n, k);
      staged<float>(operand, step, index) = value;
    }
  }

  void addStaged(int rows) {
    __syncthreads();
    if (row(0) < rows) {
#pragma unroll
      for (int step = 0; step < plainKBlock; ++step) {
        Four left = staged<Four>(0, step, ownRow()), right = staged<Four>(1, step, ownColumn());
        forEachOwn([&](int i, int j) { values[i][j] = fma(left[i], right[j], values[i][j]); });
      }
    }
    __syncthreads();
  }

  Word shared;
};

} // namespace kiln::cuda
