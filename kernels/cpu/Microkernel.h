// The GEMM microkernel, as a template over the instruction set. It is the only hand-written loop in
// Kiln's CPU code. It is freestanding, and each artifact is linked with the instances that it
// calls.
#pragma once

#include <stdint.h>

/// accumulators[rows x columns] (+)= lhs[rows x k] · panel[k x columns]. The order of the additions
/// does not depend on how K is split into blocks.
///
/// `k` is a multiple of the microkernel's K unit. The panel is laid out as #kernel.panels
/// describes. The panel and the rows of `accumulators` are aligned to a vector. Vectors past
/// `columns` may or may not be written.
///
/// A microkernel also prefetches into L2 between its multiplications. For every 256 bytes of the
/// panel that it reads, it prefetches the line at `prefetch` and advances that by `prefetchStep`,
/// which brings in the next panel. It also prefetches two lines at each address in `hints`.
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

/// Pins an accumulator to a register after each step. Otherwise the compiler overlaps steps and
/// reassociates integer additions until it runs out of registers.
template <typename Accumulator>
[[gnu::always_inline]] inline void keepInRegister([[maybe_unused]] Accumulator &acc) {
#if defined(__aarch64__)
  asm volatile("" : "+w"(acc));
#elif !defined(KILN_INTRINSICS_MODEL)
  asm volatile("" : "+v"(acc));
#endif
}

/// Pins an address to its own register. Otherwise the compiler derives each row's address from the
/// previous row's in every iteration, which costs 5% on a core shared with another thread.
template <typename Address>
[[gnu::always_inline]] inline void keepAddress([[maybe_unused]] Address &address) {
#if defined(__x86_64__)
  asm("" : "+r"(address));
#endif
}

/// Takes one step for each accumulator, on the values at `at` in each row. The panel's next group
/// is `GroupElements` further.
template <typename Isa, int64_t GroupElements, int Rows, int Vectors>
[[gnu::always_inline]] inline void multiplyAdd(typename Isa::Accumulator (&acc)[Rows][Vectors],
                                               const typename Isa::Left *const *rows, int64_t at,
                                               const typename Isa::Right *right) {
  constexpr int64_t lanes = sizeof(typename Isa::Accumulator) / sizeof(float);
#pragma unroll
  for (int64_t i = 0; i < Rows; ++i)
#pragma unroll
    for (int64_t j = 0; j < Vectors; ++j) {
      const auto *vector = right + j * lanes * Isa::group;
      if constexpr (requires { Isa::accumulatesIn16Bits; })
        acc[i][j] = Isa::step(acc[i][j], rows[i] + at, vector, vector + GroupElements);
      else
        acc[i][j] = Isa::step(acc[i][j], rows[i] + at, vector);
    }
#pragma unroll
  for (int64_t i = 0; i < Rows; ++i)
#pragma unroll
    for (int64_t j = 0; j < Vectors; ++j)
      keepInRegister(acc[i][j]);
}

/// The same for an instruction that does not accumulate. A row's multiplications all precede its
/// additions. If they alternate, Zen 3 often leaves one of its two multipliers idle.
template <typename Isa, int Rows, int Vectors>
[[gnu::always_inline]] inline void multiplyThenAdd(typename Isa::Accumulator (&acc)[Rows][Vectors],
                                                   const typename Isa::Left *const *rows,
                                                   int64_t at, const typename Isa::Right *right) {
  using Accumulator = typename Isa::Accumulator;
  constexpr int64_t lanes = sizeof(Accumulator) / sizeof(float);
  Accumulator panel[Vectors], products[Vectors];
#pragma unroll
  for (int64_t j = 0; j < Vectors; ++j)
    panel[j] = load<Accumulator>(right + j * lanes * Isa::group);
#pragma unroll
  for (int64_t i = 0; i < Rows; ++i) {
#pragma unroll
    for (int64_t j = 0; j < Vectors; ++j)
      products[j] = Isa::product(broadcastWord<Accumulator>(rows[i] + at), panel[j]);
#pragma unroll
    for (Accumulator &product : products)
      keepInRegister(product);
#pragma unroll
    for (int64_t j = 0; j < Vectors; ++j)
      keepInRegister(acc[i][j] += products[j]);
  }
}

/// `Isa` provides the types Left, Right and Accumulator, the tile's shape as maxRows x vectors, and
/// `step`. A step multiplies `group` values of a row with the panel and adds the result to one
/// accumulator. With `accumulatesIn16Bits`, a step takes two groups. An `Isa` that cannot multiply
/// and add in one instruction provides `product` instead. The panel is `PanelVectors` wide.
template <typename Isa, int PanelVectors = Isa::vectors, int Rows = Isa::maxRows,
          int Vectors = Isa::vectors>
[[gnu::always_inline]] inline void multiply(KILN_MICROKERNEL_PARAMETERS) {
  using Accumulator = typename Isa::Accumulator;
  constexpr int64_t lanes = sizeof(Accumulator) / sizeof(float);
  // A partial tile goes to the instance for its exact shape, so the K loop has no conditions.
  if constexpr (Vectors > 2 && Rows == Isa::maxRows)
    if (columns <= (Vectors - 1) * lanes)
      return multiply<Isa, PanelVectors, Rows, Vectors - 1>(KILN_MICROKERNEL_ARGUMENTS);
  if constexpr (Rows > 1)
    if (rows < Rows)
      return multiply<Isa, PanelVectors, Rows - 1, Vectors>(KILN_MICROKERNEL_ARGUMENTS);

  // The K loop counts up to zero from the rows' ends, so one register is both index and counter.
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
  constexpr int64_t groupElements = PanelVectors * lanes * Isa::group;
  constexpr int64_t stepBytes = Isa::vectors * lanes * kPerStep * sizeof *right;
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
      if constexpr (requires { Isa::product; })
        multiplyThenAdd<Isa>(acc, rowEnds, at + step * kPerStep, right);
      else
        multiplyAdd<Isa, groupElements>(acc, rowEnds, at + step * kPerStep, right);
      right += kPerStep / Isa::group * groupElements;
    }
  }
  drainHints(hints, hintsEnd);

#pragma unroll
  for (int64_t i = 0; i < Rows; ++i)
#pragma unroll
    for (int64_t j = 0; j < Vectors; ++j)
      rowOf(i)[j] = acc[i][j];
}

/// Multiplies with a panel of 64 columns, one register tile after another. A narrower instruction
/// set can thus read weights that are packed for AVX-512.
template <typename Isa>
[[gnu::always_inline]] inline void multiplyWide(KILN_MICROKERNEL_PARAMETERS) {
  constexpr int64_t panelColumns = 64, lanes = sizeof(typename Isa::Accumulator) / sizeof(float);
  constexpr int64_t tileColumns = Isa::vectors * lanes;
  const auto *right = static_cast<const typename Isa::Right *>(panel);
  int64_t prefetchesPerTile = k * tileColumns * sizeof *right / 256;
#pragma nounroll
  for (int64_t first = 0; first < columns && first < panelColumns; first += tileColumns) {
    multiply<Isa, panelColumns / lanes>(
        rows, columns - first, k, lhs, lhsStride, right + first * Isa::group,
        static_cast<typename Isa::Accumulator *>(accumulators) + first / lanes, accumulatorStride,
        accumulate, prefetch, prefetchStep, hints, hintsEnd);
    prefetch += prefetchesPerTile * prefetchStep;
    hints = hintsEnd;
  }
}

/// An `Isa` for int8 without a dot product instruction. `Ops` provides `vpmaddubsw`, which adds
/// pairs of products in 16 bits, and `vpmaddwd`, which widens. Two 16-bit results are added before
/// they are widened, so the weights must respect the bound that #kernel.microkernel states for
/// `u8s8_acc16`.
template <typename Ops, int Rows, int Vectors>
struct U8S8Acc16 {
  using Left = uint8_t;
  using Right = int8_t;
  using Register = typename Ops::Register;
  using Accumulator = Vector<int32_t, sizeof(Register) / 4>;
  using Halves = Vector<int16_t, sizeof(Register) / 2>;
  static constexpr int maxRows = Rows, vectors = Vectors, group = 4;
  static constexpr bool accumulatesIn16Bits = true;

  static Accumulator step(Accumulator acc, const Left *lhs, const Right *first,
                          const Right *second) {
    auto sumPairs = [](const Left *left, const Right *right) {
      return Halves(Ops::multiplyBytes(broadcastWord<Register>(left), load<Register>(right)));
    };
    Halves sums = sumPairs(lhs, first) + sumPairs(lhs + group, second);
    return acc + Accumulator(Ops::multiplyHalves(Register(sums), Register(Halves{} + 1)));
  }
};

/// An `Isa` for int16 without a dot product instruction. `Ops` provides `vpmaddwd`, which adds
/// pairs of products in 32 bits. The products need registers too, which leaves five rows.
template <typename Ops, int Vectors>
struct S16Pairs {
  using Left = int16_t;
  using Right = int16_t;
  using Register = typename Ops::Register;
  using Accumulator = Vector<uint32_t, sizeof(Register) / 4>;
  static constexpr int maxRows = 5, vectors = Vectors, group = 2;

  static Accumulator product(Accumulator left, Accumulator right) {
    return Accumulator(Ops::multiplyHalves(Register(left), Register(right)));
  }
};

/// An `Isa` that uses only the compiler's generic 128-bit vectors.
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
