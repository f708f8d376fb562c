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
/// The most that one instruction loads or stores.
using Words = Word __attribute__((ext_vector_type(4)));
/// An offset in global memory.
using Offset = long;

constexpr Word allLanes = ~0U;

/// Whether the target is sm_75. LLVM makes this a constant.
inline bool isTuring() { return __nvvm_reflect("__CUDA_ARCH") < 800; }

inline int thread() { return __nvvm_read_ptx_sreg_tid_x(); }
inline int lane() { return thread() % warpLanes; }
/// The shuffle tells the assembler that all lanes agree, so it can use a uniform register.
/// The whole warp must call it.
inline int warp() {
  return __nvvm_shfl_sync_idx_i32(allLanes, thread() / warpLanes, 0, warpLanes - 1);
}
inline int blockX() { return __nvvm_read_ptx_sreg_ctaid_x(); }
inline int blockY() { return __nvvm_read_ptx_sreg_ctaid_y(); }
inline int blockZ() { return __nvvm_read_ptx_sreg_ctaid_z(); }
inline int blocksAlongY() { return __nvvm_read_ptx_sreg_nctaid_y(); }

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

template <int Outer, int Inner>
void repeat(auto step) {
  repeat<Outer * Inner>([&](int i) { step(i / Inner, i % Inner); });
}

/// Returns the value of the lane whose index is this lane's XOR `bits`.
template <typename T>
T exchange(T value, int bits) {
  int word = __builtin_bit_cast(int, value);
  return __builtin_bit_cast(T, __nvvm_shfl_sync_bfly_i32(allLanes, word, bits, warpLanes - 1));
}

/// A bit for each lane in which `condition` holds.
inline Word ballot(bool condition) { return __nvvm_vote_ballot_sync(allLanes, condition); }

/// Rounds two values to a 16-bit format, and packs them in memory order.
inline Word pack(Format format, float first, float second) {
  using Halves = _Float16 __attribute__((ext_vector_type(2)));
  if (format == Format::F16)
    return __builtin_bit_cast(Word,
                              Halves{static_cast<_Float16>(first), static_cast<_Float16>(second)});
  Word pair;
  asm("cvt.rn.bf16x2.f32 %0, %2, %1;" : "=r"(pair) : "f"(first), "f"(second));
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

/// Row-major rows in global memory.
struct Matrix {
  void *data;
  int stride;
  Format format;

  Matrix from(Offset row, int column) const { return {address(row, column), stride, format}; }

  void *address(Offset row, int column) const {
    return static_cast<char *>(data) + (row * stride + column) * bytesOf(format);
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
};

} // namespace kiln::cuda
