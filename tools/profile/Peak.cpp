// Times multiply-add loops whose operands stay in registers.
#include "tools/profile/Peak.h"

#include "runtime/device/ThreadPool.h"
#include "runtime/pef/CpuFeatures.h"

#include <algorithm>
#include <chrono>
#include <cstdint>
#include <numeric>
#include <vector>

namespace kiln {
namespace {

// The number of independent accumulators. It must exceed latency times ports (at most 6 x 2), and
// fit in 16 registers.
constexpr int peakChains = 14;
constexpr int64_t peakSteps = 2'000'000;

template <int Lanes>
using PeakVector [[gnu::vector_size(Lanes * sizeof(float))]] = float;

// The loop is written as assembly, so that the compiler can neither fold it nor choose another
// instruction.
// NOLINTBEGIN(bugprone-macro-parentheses): `asm` takes a bare string.
#define KILN_PEAK_LOOP(LANES, INSTRUCTION, REGISTER)                                               \
  PeakVector<LANES> accumulators[peakChains] = {}, factor = {};                                    \
  for (int64_t step = 0; step < peakSteps; ++step)                                                 \
  _Pragma("unroll") for (auto &accumulator : accumulators) asm volatile(                           \
      INSTRUCTION : "+" REGISTER(accumulator) : REGISTER(factor))
// NOLINTEND(bugprone-macro-parentheses)

struct PeakLoop {
  const char *precision;
  /// The CPU feature that the loop requires, or null.
  const char *feature;
  void (*run)();
  int operationsPerInstruction;
};

#ifdef __x86_64__
[[gnu::target("avx512bf16")]] void loopBf16() { KILN_PEAK_LOOP(16, "vdpbf16ps %1, %1, %0", "v"); }
[[gnu::target("avx512f")]] void loopAvx512() { KILN_PEAK_LOOP(16, "vfmadd231ps %1, %1, %0", "v"); }
[[gnu::target("avx,fma")]] void loopAvx2() { KILN_PEAK_LOOP(8, "vfmadd231ps %1, %1, %0", "x"); }
[[gnu::target("avx512vnni")]] void loopVnni() { KILN_PEAK_LOOP(16, "vpdpbusd %1, %1, %0", "v"); }
[[gnu::target("avxvnni")]] void loopAvxVnni() {
  KILN_PEAK_LOOP(8, "%{vex%} vpdpbusd %1, %1, %0", "x");
}
[[gnu::target("avx512vnni")]] void loopVnniWords() {
  KILN_PEAK_LOOP(16, "vpdpwssd %1, %1, %0", "v");
}
[[gnu::target("avxvnni")]] void loopAvxVnniWords() {
  KILN_PEAK_LOOP(8, "%{vex%} vpdpwssd %1, %1, %0", "x");
}

/// Without VNNI, a dot product takes several instructions. These are the microkernels' own, for the
/// two accumulators %0 and %1, with the temporaries %2 to %5.
#define KILN_SEQUENCE_LOOP(LANES, PRODUCTS)                                                        \
  PeakVector<LANES> sums[8] = {}, temporaries[4], factor = {};                                     \
  for (int64_t step = 0; step < peakSteps; ++step)                                                 \
  _Pragma("unroll") for (int i = 0; i < peakChains; i += 2) asm volatile(                          \
      PRODUCTS "vpaddd %2, %0, %0; vpaddd %3, %1, %1" : "+v"(sums[i % 8]), "+v"(sums[i % 8 + 1]),  \
      "=&v"(temporaries[0]), "=&v"(temporaries[1]), "=&v"(temporaries[2]),                         \
      "=&v"(temporaries[3]) : "v"(factor))
#define KILN_WORD_PRODUCTS "vpmaddwd %6, %6, %2; vpmaddwd %6, %6, %3;"
#define KILN_BYTE_PRODUCTS                                                                         \
  "vpmaddubsw %6, %6, %2; vpmaddubsw %6, %6, %3; vpmaddubsw %6, %6, %4; vpmaddubsw %6, %6, %5;"    \
  "vpaddw %4, %2, %2; vpaddw %5, %3, %3; vpmaddwd %6, %2, %2; vpmaddwd %6, %3, %3;"

[[gnu::target("avx512bw")]] void loopAvx512Words() { KILN_SEQUENCE_LOOP(16, KILN_WORD_PRODUCTS); }
[[gnu::target("avx512bw")]] void loopAvx512Bytes() { KILN_SEQUENCE_LOOP(16, KILN_BYTE_PRODUCTS); }
[[gnu::target("avx2")]] void loopAvx2Words() { KILN_SEQUENCE_LOOP(8, KILN_WORD_PRODUCTS); }
[[gnu::target("avx2")]] void loopAvx2Bytes() { KILN_SEQUENCE_LOOP(8, KILN_BYTE_PRODUCTS); }

/// Accumulates the product of the same two AMX registers into four others. It executes 1/16 as many
/// instructions as the other loops.
#define KILN_AMX_LOOP(INSTRUCTION)                                                                 \
  alignas(64) uint8_t shapes[64] = {1};                                                            \
  for (int tile = 0; tile < 6; ++tile)                                                             \
    shapes[16 + 2 * tile] = 64, shapes[48 + tile] = 16;                                            \
  asm volatile("ldtilecfg %0" : : "m"(shapes));                                                    \
  for (int64_t step = 0; step < peakSteps * peakChains / 4 / 16; ++step)                           \
    asm volatile(".irp sums, 0, 1, 2, 3\n" INSTRUCTION " %tmm4, %tmm5, %tmm\\sums\n.endr");        \
  asm volatile("tilerelease")

/// For each precision, the first loop that the CPU supports is used.
constexpr PeakLoop peakLoops[] = {
    {"fp32", "avx512f", loopAvx512, 32},
    {"fp32", "fma", loopAvx2, 16},
    {"fp32", nullptr, [] { KILN_PEAK_LOOP(4, "mulps %1, %0; addps %1, %0", "x"); }, 8},
    {"bf16", "amx-bf16", [] { KILN_AMX_LOOP("tdpbf16ps"); }, 1024},
    {"bf16", "avx512bf16", loopBf16, 64},
    {"int8", "amx-int8", [] { KILN_AMX_LOOP("tdpbssd"); }, 2048},
    {"int8", "avx512vnni", loopVnni, 128},
    {"int8", "avx512bw", loopAvx512Bytes, 256},
    {"int8", "avxvnni", loopAvxVnni, 64},
    {"int8", "avx2", loopAvx2Bytes, 128},
    {"int16", "avx512vnni", loopVnniWords, 64},
    {"int16", "avx512bw", loopAvx512Words, 64},
    {"int16", "avxvnni", loopAvxVnniWords, 32},
    {"int16", "avx2", loopAvx2Words, 32},
};
#else
constexpr PeakLoop peakLoops[] = {
    {"fp32", nullptr, [] { KILN_PEAK_LOOP(4, "fmla %0.4s, %1.4s, %1.4s", "w"); }, 8},
    {"int8", "dotprod",
     [] { KILN_PEAK_LOOP(4, ".arch_extension dotprod\nsdot %0.4s, %1.16b, %1.16b", "w"); }, 32},
};
#endif

/// Sums each thread's best trial, because interference can only lower the rate. All threads run at
/// once, so the result reflects shared execution units and power limits.
double rateOfLoop(const PeakLoop &loop, ThreadPool &pool, int trials) {
  std::vector<double> best(pool.size());
  for (int trial = 0; trial < trials; ++trial)
    pool.runOnAll([&](int thread) {
      auto start = std::chrono::steady_clock::now();
      loop.run();
      std::chrono::duration<double> time = std::chrono::steady_clock::now() - start;
      double operations = 1.0 * peakSteps * peakChains * loop.operationsPerInstruction;
      best[thread] = std::max(best[thread], operations / time.count());
    });
  return std::accumulate(best.begin(), best.end(), 0.0);
}

} // namespace

std::optional<double> measurePeak(ThreadPool &pool, int trials, std::string_view precision) {
  const PeakLoop *loop = std::ranges::find_if(peakLoops, [&](const PeakLoop &candidate) {
    return candidate.precision == precision &&
           (!candidate.feature || hostHasFeature(candidate.feature));
  });
  if (loop == std::end(peakLoops))
    return std::nullopt;
  double rate = rateOfLoop(*loop, pool, trials);
  // If the bf16 dot-product instruction is slower than fp32, the kernels convert bf16 to fp32
  // instead.
  return precision == "bf16" ? std::max(rate, measurePeak(pool, trials, "fp32").value_or(0)) : rate;
}

std::map<std::string, double> measurePeaks(ThreadPool &pool, int trials) {
  std::map<std::string, double> rates;
  for (const char *precision : peakPrecisions)
    if (std::optional<double> rate = measurePeak(pool, trials, precision))
      rates[precision] = *rate;
  return rates;
}

} // namespace kiln
