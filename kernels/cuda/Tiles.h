// The pipeline that streams a sequence through tiles of `tileRows` rows in shared memory.
//
// Each way of using the tensor cores has a type of tile, WarpTile or WarpgroupTile. The type knows
// where an element lies, how to multiply a fragment by the tile, and the sizes that suit that.
#pragma once

#include "kernels/cuda/Device.h"

namespace kiln::cuda {

template <typename T>
auto &sharedAt(Word address) {
  return *reinterpret_cast<__attribute__((address_space(3))) T *>(Offset{address});
}

/// Starts a copy of 16 bytes to shared memory, which is asynchronous after Turing. If `exists` is
/// false, it reads nothing and writes zeros.
inline void startCopy(Word to, const void *from, bool exists) {
  if (isTuring()) {
    sharedAt<Words>(to) = exists ? *static_cast<const Words *>(from) : Words{};
    return;
  }
  auto global = (const __attribute__((address_space(1))) void *)from;
  asm volatile("cp.async.cg.shared.global [%0], [%1], 16, %2;"
               :
               : "r"(to), "l"(global), "r"(exists ? 16 : 0));
}

inline void waitForCopies() {
  if (!isTuring())
    asm volatile("cp.async.commit_group;\n\tcp.async.wait_group 0;" ::: "memory");
}

/// What a block streams through shared memory. Both matrices have one format.
struct Streamed {
  Matrix a, b;
  /// Null, or a note for each row of `b`.
  const void *notes = nullptr;
};

template <typename Note>
Note readNote(const auto &tile, int row) {
  return __builtin_bit_cast(Note, Words{sharedAt<Words>(tile.addressOfNote(row))});
}

/// Streams the rows of two matrices from `begin` up to `end`, with two tiles in use while the next
/// two are copied. The whole block must construct it and call `forEachSlice`.
template <typename Tile>
class TileStream {
public:
  /// Starts to copy the first tiles, which overlaps with what the caller does next.
  TileStream(Word shared, const Streamed &source, int begin, int end)
      : shared(shared), source(source), begin(begin), end(end) {
    fetch(begin);
  }

  /// Calls step(first, tile of a, tile of b) for every Slice rows. A warp that is not `isActive`
  /// only helps to copy.
  template <int Slice>
  void forEachSlice(bool isActive, auto step) const {
#pragma nounroll
    for (int first = begin; first < end; first += tileRows) {
      waitForCopies();
      Tile::publishWrites();
      // After this barrier, every thread's copies have arrived and no warp still reads the other
      // two tiles.
      __syncthreads();
      if (first + tileRows < end)
        fetch(first + tileRows);
#pragma unroll
      for (int row = 0; row < tileRows; row += Slice) {
        if (!isActive || first + row >= end)
          break;
        step(first + row, getTile(first, 0, row), getTile(first, 1, row));
      }
    }
  }

private:
  Tile getTile(int first, int which, int row = 0) const {
    Format format = source.a.format;
    return {shared + (first / tileRows % 2 * 2 + which) * tileBytes(Tile::size, format), row,
            format};
  }

  /// Starts the block's copy of the rows from `first` on. Rows from `end` on become zeros.
  void fetch(int first) const {
    fetchRows(getTile(first, 0), source.a, first);
    fetchRows(getTile(first, 1), source.b, first);
    if (int row = first + thread(); source.notes && thread() < tileRows)
      startCopy(getTile(first, 1).addressOfNote(thread()),
                static_cast<const char *>(source.notes) + Offset{row} * rowNoteBytes, row < end);
  }

  void fetchRows(Tile tile, const Matrix &matrix, int first) const {
    int columnsPerThread = sizeof(Words) / bytesOf(tile.format);
    int threadsPerRow = Tile::size / columnsPerThread;
    int row = thread() / threadsPerRow, column = thread() % threadsPerRow * columnsPerThread;
    Matrix own = matrix.from(first + row, column);
    // Unrolling further would keep addresses in registers that the largest heads need.
#pragma unroll 4
    for (int step = 0; step < tileRows; step += attentionThreads / threadsPerRow)
      startCopy(tile.addressOf(row + step, column), own.address(step, 0), step < end - first - row);
  }

  Word shared;
  Streamed source;
  int begin, end;
};

} // namespace kiln::cuda
