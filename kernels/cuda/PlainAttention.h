// The two matmuls of unfused attention, Q·Kᵀ and P·V, in fp32 arithmetic and for any head size.
#pragma once

#include "kernels/cuda/Heads.h"

namespace kiln::cuda {

/// An operand of a matmul. `extent` is its size in the dimension other than K.
struct Operand {
  Matrix matrix;
  int extent;
  /// Whether K indexes the stored rows. If not, it indexes the stored columns.
  bool isRowPerK;
};

/// The tile of a matmul's result that a block computes. Each thread has 4 x 4 accumulators.
class OutputTile {
public:
  OutputTile(Word shared, int columns)
      : firstRow(blockX() / countTiles(columns) * plainTileSize),
        firstColumn(blockX() % countTiles(columns) * plainTileSize), shared(shared) {}

  void multiply(const Operand &lhs, const Operand &rhs, int totalK) {
    for (int first = 0; first < totalK; first += plainKBlock) {
      stage(0, lhs, firstRow, first, totalK);
      stage(1, rhs, firstColumn, first, totalK);
      __syncthreads();
      if (firstRow + ownRow() < lhs.extent)
        addStaged();
      __syncthreads();
    }
  }

  /// Calls write(row, column, value) for this thread's elements within `rows` x `columns`.
  void forEach(int rows, int columns, auto write) const {
#pragma unroll
    for (int i = 0; i < 16; ++i) {
      int row = firstRow + ownRow() + i / 4, column = firstColumn + ownColumn() + i % 4;
      if (row < rows && column < columns)
        write(row, column, accumulators[i / 4][i % 4]);
    }
  }

  const int firstRow, firstColumn;

private:
  using Four = float __attribute__((ext_vector_type(4)));

  static int countTiles(int extent) { return (extent + plainTileSize - 1) / plainTileSize; }
  static int ownRow() { return thread() / 16 * 4; }
  static int ownColumn() { return thread() % 16 * 4; }

  template <typename T>
  auto &staged(int operand, int step, int index) const {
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

  void addStaged() {
#pragma unroll
    for (int step = 0; step < plainKBlock; ++step) {
      Four left = staged<Four>(0, step, ownRow()), right = staged<Four>(1, step, ownColumn());
#pragma unroll
      for (int i = 0; i < 16; ++i)
        accumulators[i / 4][i % 4] = fma(left[i / 4], right[i % 4], accumulators[i / 4][i % 4]);
    }
  }

  Word shared;
  float accumulators[4][4] = {};
};

/// One head's rows of [rows, heads, length] scores or weights.
inline Matrix scoresOf(const Head &head, const Matrix &scores) {
  return scores.from(head.first, blockY() * head.all.length);
}

struct Scores {
  Heads heads;
  Matrix queries, keys, result;
  float maskedScore;
  Word shared;
};

extern "C" void kilnScores(const Scores &operands) {
  Head head(operands.heads);
  OutputTile tile(operands.shared, head.all.length);
  if (tile.firstRow >= head.length)
    return;
  if (tile.firstColumn < head.endOfKeys(tile.firstRow + plainTileSize))
    tile.multiply({head.of(operands.queries), head.length, false},
                  {head.of(operands.keys), head.length, false}, head.all.size);
  Matrix result = scoresOf(head, operands.result);
  tile.forEach(head.length, head.all.length, [&](int query, int key, float dot) {
    result.at<float>(query, key) =
        head.sees(query, key) ? dot * head.all.scale : operands.maskedScore;
  });
}

struct Pv {
  Heads heads;
  Matrix weights, values, result;
  int isTransposed;
  Word shared;
};

extern "C" void kilnPv(const Pv &operands) {
  Head head(operands.heads);
  OutputTile tile(operands.shared, head.all.size);
  if (tile.firstRow >= head.length)
    return;
  tile.multiply({scoresOf(head, operands.weights), head.length, operands.isTransposed != 0},
                {head.of(operands.values), head.all.size, true}, head.length);
  Matrix result = head.of(operands.result);
  tile.forEach(head.length, head.all.size, [&](int row, int column, float sum) {
    result.at<float>(row, column) = sum * head.all.scale;
  });
}

} // namespace kiln::cuda
