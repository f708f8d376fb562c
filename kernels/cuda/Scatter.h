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
  /// Nonzero to take the maximum wherever the comments here speak of a sum.
  int isMaximum;
};

constexpr int noIndex = -1;

using Floats = float __attribute__((ext_vector_type(4)));

/// The sum of the segment that a row belongs to, for one warp's band of columns. No load is behind
/// a branch of its own, so that several are in flight at once.
class SegmentSum {
public:
  SegmentSum(const int *indices, int row, bool isMaximum)
      : indices(indices), row(row), index(indices[row]), isMaximum(isMaximum) {
    repeat<vectors>([&](int i) { sums[i] = isMaximum ? -__builtin_inff() : 0; });
  }

  /// Whether no earlier row from `begin` on has the same index. The nearest rows are checked first.
  bool isLeader(int begin) const {
    for (int end = row; end > begin; end -= searchedRows)
      if (__builtin_reduce_or(findMatches(end - searchedRows, begin, end)))
        return false;
    return true;
  }

  /// Adds the segment's rows of `updates` up to `end`.
  void addSegment(const Matrix &updates, int end) {
    for (int first = row; first < end; first += searchedRows) {
      Words matches = findMatches(first, first, end);
      repeat<4>([&](int i) {
#pragma nounroll
        for (Word rest = matches[i]; rest; rest &= rest - 1)
          addRow(updates, first + i * warpLanes + __builtin_ctz(rest));
      });
    }
  }

  void addRow(const Matrix &matrix, int from) {
    forEachVector(matrix, [&](int column, Floats &sum) {
      // A lane past the end of the row reads a column that exists, and never writes its sum.
      auto within = [&](int wanted) { return wanted < matrix.stride ? wanted : band(); };
      Floats term;
      if (matrix.stride % 4 == 0)
        term = matrix.at<Floats>(from, within(column));
      else
        repeat<4>([&](int i) { term[i] = matrix.read(from, within(column + i)); });
      sum = isMaximum ? (term < sum ? sum : term) : sum + term;
    });
  }

  void write(const Matrix &matrix, int to) {
    forEachVector(matrix, [&](int column, Floats sum) {
      if (matrix.stride % 4 != 0)
        repeat<4>([&](int i) {
          if (column + i < matrix.stride)
            matrix.write(to, column + i, sum[i]);
        });
      else if (column < matrix.stride)
        matrix.at<Floats>(to, column) = sum;
    });
  }

  const int *const indices;
  const int row, index;

private:
  static constexpr int searchedRows = 4 * warpLanes, vectors = scatterColumns / (4 * warpLanes);

  static int band() { return blockY() * scatterColumns; }

  void forEachVector(const Matrix &matrix, auto step) {
    repeat<vectors>([&](int i) {
      if (4 * i * warpLanes < matrix.stride)
        step(band() + 4 * (i * warpLanes + lane()), sums[i]);
    });
  }

  /// Returns a bit for each row from `first` on that is within the bounds and has this segment's
  /// index.
  Words findMatches(int first, int begin, int end) const {
    Words matches;
    repeat<4>([&](int i) {
      int other = first + i * warpLanes + lane(),
          nearest = other < begin ? begin : min(other, end - 1);
      matches[i] = ballot(indices[nearest] == index && nearest == other);
    });
    return matches;
  }

  const bool isMaximum;
  Floats sums[vectors];
};

inline int scatterRow() { return blockX() * (scatterThreads / warpLanes) + warp(); }

extern "C" void kilnScatterChunks(const Scatter &operands) {
  if (scatterRow() >= operands.rows)
    return;
  SegmentSum segment(operands.indices, scatterRow(), operands.isMaximum);
  int chunk = segment.row / scatterChunk * scatterChunk;
  bool isLeader = segment.index != operands.skippedIndex && segment.isLeader(chunk);
  if (blockY() == 0 && lane() == 0)
    operands.partialIndices[segment.row] = isLeader ? segment.index : noIndex;
  if (!isLeader)
    return;
  segment.addSegment(operands.updates, min(chunk + scatterChunk, operands.rows));
  segment.write(operands.partialSums, segment.row);
}

extern "C" void kilnScatterLeaders(const Scatter &operands) {
  if (scatterRow() >= operands.rows)
    return;
  SegmentSum segment(operands.partialIndices, scatterRow(), operands.isMaximum);
  if (segment.index == noIndex || !segment.isLeader(0))
    return;
  segment.addSegment(operands.partialSums, operands.rows);
  segment.addRow(operands.table, segment.index);
  __nvvm_bar_warp_sync(allLanes);
  segment.write(operands.table, segment.index);
}

} // namespace kiln::cuda
