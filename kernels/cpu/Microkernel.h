// The register tile, for any instruction set: the only loop in Kiln's CPU code that is written by
// hand. It is freestanding, and each artifact is linked with the tiles that it calls.
#pragma once

#include <stdint.h>

/// sums[rows x columns] (+)= lhs[rows x depth] · panel[depth x columns], each sum in an order that
/// does not depend on where the depth is cut.
///
/// `depth` is a multiple of the tile's unit. The panel is laid out as #kernel.panels describes, and
/// it and the rows of `sums` are aligned to a vector. The tile may leave alone the vectors past
/// `columns`.
///
/// It also brings memory into L2 while the multipliers stay busy. For every 256 bytes of the panel
/// it asks for the line at `prefetch` and advances that by `prefetchStep`: this is how the next
/// panel arrives. And it asks for two lines from each address in the list `hints`.
#define KILN_MICROKERNEL_PARAMETERS                                                                \
  int64_t rows, int64_t columns, int64_t k, const void *lhs, int64_t lhsStride, const void *panel, \
      void *accumulators, int64_t accumulatorStride, int64_t accumulate, const char *prefetch,     \
      int64_t prefetchStep, const char *const *hints, const char *const *hintsEnd

#define KILN_MICROKERNEL_ARGUMENTS                                                                 \
  rows, columns, k, lhs, lhsStride, panel, accumulators, accumulatorStride, accumulate, prefetch,  \
      prefetchStep, hints, hintsEnd

namespace kiln::microkernel {

template <typename Element, int Lanes>
using Vector [[gnu::vector_size(Lanes * sizeof(Element))]] = Element;

template <typename Result>
[[gnu::always_inline]] inline Result load(const void *address) {
  Result result;
  __builtin_memcpy(&result, address, sizeof result);
  return result;
}

/// The 32 bits at `address`, in every lane.
template <typename Result>
[[gnu::always_inline]] inline Result broadcastWord(const void *address) {
  return __builtin_bit_cast(Result, load<int32_t>(address) + Vector<int32_t, sizeof(Result) / 4>{});
}

constexpr int64_t lineBytes = 64;

[[gnu::always_inline]] inline void prefetchToL2(const char *address) {
  __builtin_prefetch(address, /*write=*/0, /*locality=*/2);
}

/// Prefetches the two cache lines of the next hint, if there is one.
[[gnu::always_inline]] inline void prefetchNextHint(const char *const *&hints,
                                                    const char *const *end) {
  if (hints == end)
    return;
  const char *address = *hints++;
  prefetchToL2(address);
  prefetchToL2(address + lineBytes);
}

/// Prefetches all remaining hints. The K loop takes one per iteration, so a short K leaves some.
[[gnu::always_inline]] inline void drainHints(const char *const *hints, const char *const *end) {
  while (hints != end)
    prefetchNextHint(hints, end);
}

/// Steps would otherwise be overlapped, and integer sums regrouped, into more values than there are
/// registers.
template <typename Accumulator>
[[gnu::always_inline]] inline void keepInRegister([[maybe_unused]] Accumulator &acc) {
#if defined(__aarch64__)
  asm volatile("" : "+w"(acc));
#elif !defined(KILN_INTRINSICS_MODEL)
  asm volatile("" : "+v"(acc));
#endif
}

/// Left alone, the compiler works out each row's address from the one before in every turn. That
/// costs a core that it shares with another thread a twentieth of its speed.
template <typename Address>
[[gnu::always_inline]] inline void keepAddress([[maybe_unused]] Address &address) {
#if defined(__x86_64__)
  asm("" : "+r"(address));
#endif
}

/// `Isa` gives the types Left, Right and Sums, the shape maxRows x vectors, and `step`, which adds
/// to one vector of sums the products of `group` values of a row with the panel, or of two groups
/// if it has `narrowSums`.
template <typename Isa, int Rows = Isa::maxRows, int Vectors = Isa::vectors>
[[gnu::always_inline]] inline void multiply(KILN_MICROKERNEL_PARAMETERS) {
  using Accumulator = typename Isa::Accumulator;
  constexpr int64_t lanes = sizeof(Accumulator) / sizeof(float);
  if constexpr (Vectors > 2 && Rows == Isa::maxRows)
    if (columns <= (Vectors - 1) * lanes)
      return multiply<Isa, Rows, Vectors - 1>(KILN_MICROKERNEL_ARGUMENTS);
  if constexpr (Rows > 1)
    if (rows < Rows)
      return multiply<Isa, Rows - 1, Vectors>(KILN_MICROKERNEL_ARGUMENTS);

  const typename Isa::Left *rowEnds[Rows];
#pragma unroll
  for (int64_t i = 0; i < Rows; ++i) {
    rowEnds[i] = static_cast<const typename Isa::Left *>(lhs) + i * lhsStride + k;
    keepAddress(rowEnds[i]);
  }
  const auto *right = static_cast<const typename Isa::Right *>(panel);
  auto rowOf = [&](int64_t row) {
    return static_cast<Accumulator *>(accumulators) + row * (accumulatorStride / lanes);
  };
  constexpr int64_t kPerStep = requires { Isa::accumulatesIn16Bits; } ? 2 * Isa::group : Isa::group;
  constexpr int64_t stepElements = Isa::vectors * lanes * kPerStep;
  constexpr int64_t stepBytes = stepElements * sizeof *right;
  constexpr int64_t unroll = stepBytes < 64 ? 256 / stepBytes : stepBytes == 64 ? 8 : 4;

  Accumulator acc[Rows][Vectors] = {};
  if (accumulate)
#pragma unroll
    for (int64_t i = 0; i < Rows; ++i)
#pragma unroll
      for (int64_t j = 0; j < Vectors; ++j)
        acc[i][j] = rowOf(i)[j];

#pragma nounroll
  for (int64_t at = -k; at != 0; at += unroll * kPerStep) {
    keepAddress(at);
    prefetchNextHint(hints, hintsEnd);
#pragma unroll
    for (int64_t step = 0; step < unroll; ++step) {
      if (step * stepBytes % 256 == 0)
        for (int64_t byte = 0; byte < stepBytes; byte += 256) {
          prefetchToL2(prefetch);
          prefetch += prefetchStep;
        }
#pragma unroll
      for (int64_t i = 0; i < Rows; ++i)
#pragma unroll
        for (int64_t j = 0; j < Vectors; ++j)
          acc[i][j] = Isa::step(acc[i][j], rowEnds[i] + at + step * kPerStep,
                                right + j * lanes * Isa::group);
#pragma unroll
      for (int64_t i = 0; i < Rows; ++i)
#pragma unroll
        for (int64_t j = 0; j < Vectors; ++j)
          keepInRegister(acc[i][j]);
      right += stepElements;
    }
  }
  drainHints(hints, hintsEnd);

#pragma unroll
  for (int64_t i = 0; i < Rows; ++i)
#pragma unroll
    for (int64_t j = 0; j < Vectors; ++j)
      rowOf(i)[j] = acc[i][j];
}

/// A tile for bytes without a dot product. `Ops` has `vpmaddubsw`, which sums pairs of products in
/// 16 bits, and `vpmaddwd`. Two such sums are added before they are widened, so the weights must be
/// as small as #kernel.tile says of `narrow_sums`.
template <typename Ops, int Rows, int Vectors>
struct U8S8Acc16 {
  using Left = uint8_t;
  using Right = int8_t;
  using Register = typename Ops::Register;
  using Accumulator = Vector<int32_t, sizeof(Register) / 4>;
  using Halves = Vector<int16_t, sizeof(Register) / 2>;
  static constexpr int maxRows = Rows, vectors = Vectors, group = 4;
  static constexpr bool accumulatesIn16Bits = true;

  static Accumulator step(Accumulator acc, const Left *lhs, const Right *panel) {
    auto sumPairs = [&](int64_t index) {
      return Halves(Ops::multiplyBytes(broadcastWord<Register>(lhs + index * group),
                                       load<Register>(panel + index * Vectors * sizeof(Register))));
    };
    return acc + Accumulator(Ops::multiplyHalves(Register(sumPairs(0) + sumPairs(1)),
                                                 Register(Halves{} + 1)));
  }
};

/// A tile in plain vector arithmetic on 128-bit registers.
template <typename L, typename R, typename Scalar, int Rows, int Vectors>
struct GenericVectors {
  using Left = L;
  using Right = R;
  using Accumulator = Vector<Scalar, 4>;
  static constexpr int maxRows = Rows, vectors = Vectors, group = 1;

  static Accumulator step(Accumulator acc, const Left *lhs, const Right *panel) {
    return acc + Scalar{*lhs} * __builtin_convertvector(load<Vector<Right, 4>>(panel), Accumulator);
  }
};

} // namespace kiln::microkernel

/// Defines the function that generated code calls.
#define KILN_DEFINE_MICROKERNEL(name, multiply)                                                    \
  extern "C" void kilnMicrokernel##name(KILN_MICROKERNEL_PARAMETERS) {                             \
    multiply(KILN_MICROKERNEL_ARGUMENTS);                                                          \
  }
