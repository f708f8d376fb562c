// Tiles of rows in shared memory, and the pipeline that streams a sequence through them.
#pragma once

#include "kernels/cuda/TensorCores.h"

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

/// A position in a shared-memory tile of `tileRows` rows and Size columns.
template <int Size>
struct Tile {
  Tile from(int row, int column = 0) const {
    return {address + row * tileRowBytes(Size, format) + column * bytesOf(format), format};
  }

  /// The 16 x 16 values from this position on.
  RhsFragment load() const {
    RhsFragment rhs;
    if (format == Format::F32) {
      repeat<2, 2>([&](int n, int k) {
        Tile own = from(8 * k + lane() % 4 * 2, 8 * n + lane() / 4);
        rhs.pairs[n][k] = round(format, own.value(), own.from(1).value());
      });
      return rhs;
    }
    // Lanes 8i to 8i + 7 supply the addresses of the rows of the i-th matrix of 8 x 8.
    asm volatile("ldmatrix.sync.aligned.m8n8.x4.trans.shared.b16 {%0, %1, %2, %3}, [%4];"
                 : "=r"(rhs.pairs[0][0].first), "=r"(rhs.pairs[0][1].first),
                   "=r"(rhs.pairs[1][0].first), "=r"(rhs.pairs[1][1].first)
                 : "r"(from(lane() % 16, lane() / 16 * 8).address));
    return rhs;
  }

  RhsFragment loadTransposed() const {
    RhsFragment rhs;
    if (format == Format::F32) {
      repeat<2, 2>([&](int n, int k) {
        Tile own = from(8 * n + lane() / 4, 8 * k + lane() % 4 * 2);
        rhs.pairs[n][k] = round(format, own.value(), own.from(0, 1).value());
      });
      return rhs;
    }
    asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
                 : "=r"(rhs.pairs[0][0].first), "=r"(rhs.pairs[0][1].first),
                   "=r"(rhs.pairs[1][0].first), "=r"(rhs.pairs[1][1].first)
                 : "r"(from(lane() % 8 + lane() / 16 * 8, lane() / 8 % 2 * 8).address));
    return rhs;
  }

  /// Starts the block's copy of the rows from `first` on. Rows from `end` on become zeros.
  void fetch(const Matrix &source, int first, int end) const {
    int columnsPerThread = sizeof(Words) / bytesOf(format), threadsPerRow = Size / columnsPerThread;
    int row = thread() / threadsPerRow, column = thread() % threadsPerRow * columnsPerThread;
    Matrix own = source.from(first + row, column);
    // Unrolling further would keep addresses in registers that the largest heads need.
#pragma unroll 4
    for (int step = 0; step < tileRows; step += attentionThreads / threadsPerRow)
      startCopy(from(row + step, column).address, own.address(step, 0), step < end - first - row);
  }

  /// Does the same for each row's note, which is kept in the padding after the row.
  void fetchNotes(const void *notes, int first, int end) const {
    int row = first + thread();
    if (thread() < tileRows)
      startCopy(from(thread(), Size).address,
                static_cast<const char *>(notes) + Offset{row} * rowNoteBytes, row < end);
  }

  template <typename Note>
  Note note() const {
    return __builtin_bit_cast(Note, Words{sharedAt<Words>(from(0, Size).address)});
  }

  float value() const { return sharedAt<float>(address); }

  /// An address in shared memory.
  Word address;
  Format format;
};

/// What a block streams through shared memory. Both matrices have one format.
struct Streamed {
  Matrix a, b;
  /// Null, or a note for each row of `b`.
  const void *notes = nullptr;
};

/// Streams the rows of two matrices from `begin` up to `end`, with two tiles in use while the next
/// two are copied. The whole block must construct it and call `forEachSlice`.
template <int Size>
class TileStream {
public:
  /// Starts to copy the first tiles, which overlaps with what the caller does next.
  TileStream(Word shared, const Streamed &source, int begin, int end)
      : tiles{shared, source.a.format}, source(source), begin(begin), end(end) {
    fetch(begin);
  }

  /// Calls step(first, tile of a, tile of b) for every Slice rows. A warp that is not `isActive`
  /// only helps to copy.
  template <int Slice>
  void forEachSlice(bool isActive, auto step) const {
#pragma nounroll
    for (int first = begin; first < end; first += tileRows) {
      waitForCopies();
      // After this barrier, every thread's copies have arrived and no warp still reads the other
      // two tiles.
      __syncthreads();
      if (first + tileRows < end)
        fetch(first + tileRows);
#pragma unroll
      for (int row = 0; row < tileRows; row += Slice) {
        if (!isActive || first + row >= end)
          break;
        step(first + row, getTile(first, 0).from(row), getTile(first, 1).from(row));
      }
    }
  }

private:
  Tile<Size> getTile(int first, int which) const {
    return tiles.from((first / tileRows % 2 * 2 + which) * tileRows);
  }

  void fetch(int first) const {
    getTile(first, 0).fetch(source.a, first, end);
    getTile(first, 1).fetch(source.b, first, end);
    if (source.notes)
      getTile(first, 1).fetchNotes(source.notes, first, end);
  }

  Tile<Size> tiles;
  Streamed source;
  int begin, end;
};

} // namespace kiln::cuda
