// Adds rows into a table at their indices, in a fixed order and without atomics. The rows that have
// the same index form a segment, whose first row is its leader and sums it. One launch does that
// within each chunk of rows, and a second launch does it over the chunks' leaders.
#pragma once

#include "kernels/cuda/Device.h"

namespace kiln::cuda {

struct Scatter {
  const int *indices;
  Matrix updates, table;
  /// The first launch writes these for the second: each leader's sum, and each row's index, which
  /// is `noIndex` unless the row is a leader.
  Matrix partialSums;
  int *partialIndices;
  int rows;
  int skippedIndex;
};

constexpr int noIndex = -1;

/// The sum of the segment that a row belongs to, for one warp's band of columns.
class SegmentSum {
public:
  SegmentSum(const int *indices, int row) : indices(indices), row(row), index(indices[row]) {}

  /// Whether no earlier row from `begin` on has the same index. The nearest rows are checked first.
  bool isLeader(int begin) const {
    for (int end = row; end > begin; end -= warpLanes)
      if (findMatches(end - warpLanes, begin, end))
        return false;
    return true;
  }

  void add(const Matrix &updates, int end) {
    for (int first = row; first < end; first += warpLanes)
      for (Word rest = findMatches(first, first, end); rest; rest &= rest - 1)
        forEachColumn(updates, [&](int column, float &sum) {
          sum += updates.at<float>(first + __builtin_ctz(rest), column);
        });
  }

  void forEachColumn(const Matrix &matrix, auto step) {
#pragma unroll
    for (int i = 0; i < scatterColumns / warpLanes; ++i) {
      int column = blockY() * scatterColumns + i * warpLanes + lane();
      if (i * warpLanes < matrix.stride && column < matrix.stride)
        step(column, accumulators[i]);
    }
  }

  const int *const indices;
  const int row, index;

private:
  /// Returns a bit for each of 32 rows that is within the bounds and has this segment's index.
  Word findMatches(int first, int begin, int end) const {
    int other = first + lane();
    return ballot(begin <= other && other < end && indices[other] == index);
  }

  float accumulators[scatterColumns / warpLanes] = {};
};

inline int scatterRow() { return blockX() * (scatterThreads / warpLanes) + warp(); }

extern "C" void kilnScatterChunks(const Scatter &operands) {
  if (scatterRow() >= operands.rows)
    return;
  SegmentSum segment(operands.indices, scatterRow());
  int chunk = segment.row / scatterChunk * scatterChunk;
  bool isLeader = segment.index != operands.skippedIndex && segment.isLeader(chunk);
  if (blockY() == 0 && lane() == 0)
    operands.partialIndices[segment.row] = isLeader ? segment.index : noIndex;
  if (!isLeader)
    return;
  segment.add(operands.updates, min(chunk + scatterChunk, operands.rows));
  segment.forEachColumn(operands.updates, [&](int column, float sum) {
    operands.partialSums.at<float>(segment.row, column) = sum;
  });
}

extern "C" void kilnScatterLeaders(const Scatter &operands) {
  if (scatterRow() >= operands.rows)
    return;
  SegmentSum segment(operands.partialIndices, scatterRow());
  if (segment.index == noIndex || !segment.isLeader(0))
    return;
  segment.add(operands.partialSums, operands.rows);
  segment.forEachColumn(operands.table, [&](int column, float sum) {
    operands.table.at<float>(segment.index, column) += sum;
  });
}

} // namespace kiln::cuda
