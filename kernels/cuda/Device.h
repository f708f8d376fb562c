// Threads, number formats and shared memory, as the hand-written kernels see them.
//
// These files are freestanding C++, so they need no CUDA toolkit. They become unoptimised bitcode.
// The compiler inlines it into a generated kernel, where sizes, types and absent operands are
// constants, so a branch on one of them costs nothing. That includes a test of whether an operand
// is present, because the compiler marks every address as not null.
#pragma once

#include "kernels/cuda/Shapes.h"

namespace kiln::cuda {

using Word = unsigned;
/// An offset in global memory.
using Offset = long;

constexpr Word allLanes = ~0U;

inline int thread() { return __nvvm_read_ptx_sreg_tid_x(); }
inline int lane() { return thread() % warpLanes; }
inline int warp() { return thread() / warpLanes; }
inline int blockX() { return __nvvm_read_ptx_sreg_ctaid_x(); }
inline int blockY() { return __nvvm_read_ptx_sreg_ctaid_y(); }
inline int blockZ() { return __nvvm_read_ptx_sreg_ctaid_z(); }

inline int min(int a, int b) { return a < b ? a : b; }
inline float max(float a, float b) { return __builtin_fmaxf(a, b); }
inline float fma(float a, float b, float c) { return __builtin_fmaf(a, b, c); }

/// Calls `step` with 0 to Count - 1, unrolled, so that arrays indexed by it stay in registers.
template <int Count>
void repeat(auto step) {
#pragma unroll
  for (int i = 0; i < Count; ++i)
    step(i);
}

/// Returns the value of the lane whose index is this lane's XOR `bits`.
inline float exchange(float value, int bits) {
  return __nvvm_shfl_sync_bfly_f32(allLanes, value, bits, warpLanes - 1);
}

/// A bit for each lane in which `condition` holds.
inline Word ballot(bool condition) { return __nvvm_vote_ballot_sync(allLanes, condition); }

/// Rounds two values to a 16-bit format, and packs them in memory order.
inline Word pack(Format format, float first, float second) {
  Word pair;
  // NOLINTNEXTLINE(bugprone-branch-clone): the instructions differ.
  if (format == Format::Bf16)
    asm("cvt.rn.bf16x2.f32 %0, %2, %1;" : "=r"(pair) : "f"(first), "f"(second));
  else
    asm("cvt.rn.f16x2.f32 %0, %2, %1;" : "=r"(pair) : "f"(first), "f"(second));
  return pair;
}

struct alignas(8) FloatPair {
  float first, second;
};

/// Widens the 16-bit value in the low half of a word.
inline float widen(Format format, Word bits) {
  if (format == Format::Bf16)
    return __builtin_bit_cast(float, bits << 16);
  return __builtin_bit_cast(_Float16, static_cast<unsigned short>(bits));
}

inline FloatPair unpack(Format format, Word pair) {
  return {widen(format, pair), widen(format, pair >> 16)};
}

/// Row-major rows in global memory.
struct Matrix {
  void *data;
  int stride;
  Format format;

  Matrix from(Offset row, int column) const { return {address(row, column), stride, format}; }

  void *address(Offset row, int column) const {
    return static_cast<char *>(data) + (row * stride + column) * (format == Format::F32 ? 4 : 2);
  }

  template <typename T>
  T &at(Offset row, int column) const {
    return *static_cast<T *>(address(row, column));
  }

  float read(Offset row, int column) const {
    return format == Format::F32 ? at<float>(row, column)
                                 : widen(format, at<unsigned short>(row, column));
  }

  void write(Offset row, int column, float value) const {
    if (format == Format::F32)
      at<float>(row, column) = value;
    else if (format == Format::F16)
      at<_Float16>(row, column) = static_cast<_Float16>(value);
    else
      at<unsigned short>(row, column) = static_cast<unsigned short>(pack(format, value, 0));
  }

  /// Writes an even column and the next.
  void writePair(Offset row, int column, float first, float second) const {
    if (format == Format::F32)
      at<FloatPair>(row, column) = {first, second};
    else
      at<Word>(row, column) = pack(format, first, second);
  }
};

} // namespace kiln::cuda
