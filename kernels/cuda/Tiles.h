// Tiles of 16-bit rows in shared memory, and the pipeline that streams a sequence through them.
#pragma once

#include "kernels/cuda/Device.h"

namespace kiln::cuda {

/// This lane's pair of values from each of four 8 x 8 matrices, as `ldmatrix` returns them.
using RhsFragment = Word __attribute__((ext_vector_type(4)));

/// Starts an asynchronous copy of 16 bytes to shared memory. If `exists` is false, it reads
/// nothing and writes zeros.
inline void startCopy(Word to, const void *from, bool exists) {
  auto global = (const __attribute__((address_space(1))) void *)from;
  asm volatile("cp.async.cg.shared.global [%0], [%1], 16, %2;"
               :
               : "r"(to), "l"(global), "r"(exists ? 16 : 0));
}

/// A position in a shared-memory tile of `tileRows` rows and Size columns.
template <int Size>
struct Tile {
  Tile from(int row, int column = 0) const {
    return {address + row * tileRowBytes(Size) + 2 * column};
  }

  /// Lanes 8i to 8i + 7 supply the addresses of the rows of the i-th matrix.
  RhsFragment load() const {
    Word a, b, c, d;
    asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
                 : "=r"(a), "=r"(b), "=r"(c), "=r"(d)
                 : "r"(address));
    return {a, b, c, d};
  }

  RhsFragment loadTransposed() const {
    Word a, b, c, d;
    asm volatile("ldmatrix.sync.aligned.m8n8.x4.trans.shared.b16 {%0, %1, %2, %3}, [%4];"
                 : "=r"(a), "=r"(b), "=r"(c), "=r"(d)
                 : "r"(address));
    return {a, b, c, d};
  }

  /// Starts the block's asynchronous copy of the rows from `first` on. Rows from `end` on become
  /// zeros.
  void fetch(const Matrix &source, int first, int end) const {
    constexpr int threadsPerRow = Size / 8, rowsPerStep = attentionThreads / threadsPerRow;
    int row = thread() / threadsPerRow, column = thread() % threadsPerRow * 8;
    Matrix own = source.from(first + row, column);
    // Unrolling further would keep addresses in registers that the largest heads need.
#pragma unroll 4
    for (int step = 0; step < tileRows; step += rowsPerStep)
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
    using Shared = const __attribute__((address_space(3))) RhsFragment;
    return __builtin_bit_cast(Note, *reinterpret_cast<Shared *>(Offset{from(0, Size).address}));
  }

  /// An address in shared memory.
  Word address;
};

inline void commitCopies() { asm volatile("cp.async.commit_group;"); }
inline void waitForCopies() { asm volatile("cp.async.wait_group 0;" ::: "memory"); }

/// What a block streams through shared memory.
struct Streamed {
  Matrix a, b;
  /// Null, or a note for each row of `b`.
  const void *notes = nullptr;
};

/// Calls step(first, tile of a, tile of b) for every Slice rows of two matrices, from `begin` up to
/// `end`, while the next tiles are copied. The whole block must call it. A warp that is not
/// `isActive` only helps to copy.
template <int Size, int Slice>
void stream(Word shared, const Streamed &source, int begin, int end, bool isActive, auto step) {
  auto getTile = [&](int first, int which) {
    return Tile<Size>{shared}.from((first / tileRows % 2 * 2 + which) * tileRows);
  };
  auto fetch = [&](int first) {
    getTile(first, 0).fetch(source.a, first, end);
    getTile(first, 1).fetch(source.b, first, end);
    if (source.notes)
      getTile(first, 1).fetchNotes(source.notes, first, end);
    commitCopies();
  };

  fetch(begin);
#pragma nounroll
  for (int first = begin; first < end; first += tileRows) {
    waitForCopies();
    // After this barrier, every thread's copies have arrived and no warp still reads the other two
    // tiles.
    __syncthreads();
    if (first + tileRows < end)
      fetch(first + tileRows);
#pragma nounroll
    for (int row = 0; isActive && row < min(tileRows, end - first); row += Slice)
      step(first + row, getTile(first, 0).from(row), getTile(first, 1).from(row));
  }
}

} // namespace kiln::cuda
