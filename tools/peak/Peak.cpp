// Measures the processor's peak: a multiply-add loop that never leaves the registers, on every core
// that this process may use. Prints GFLOP/s for each precision that the processor computes, as
// JSON.

#include <sched.h>

#include <algorithm>
#include <chrono>
#include <cstdint>
#include <cstdio>
#include <numeric>
#include <thread>
#include <vector>

namespace {

// Independent sums: more than latency times ports (at most 6 x 2), and few enough for 16 registers.
constexpr int chains = 14;
constexpr int64_t steps = 60'000'000;
constexpr int trials = 7;

template <int Lanes>
using Vector [[gnu::vector_size(Lanes * sizeof(float))]] = float;

// The loop is written as assembly, so that the compiler can neither fold it nor choose another
// instruction.
// NOLINTBEGIN(bugprone-macro-parentheses): `asm` takes a bare string.
#define KILN_PEAK_LOOP(LANES, INSTRUCTION, REGISTER)                                               \
  Vector<LANES> sums[chains] = {}, factor = {};                                                    \
  for (int64_t step = 0; step < steps; ++step)                                                     \
  _Pragma("unroll") for (auto &sum : sums) asm volatile(INSTRUCTION : "+" REGISTER(sum) :          \
                                                        REGISTER(factor))
// NOLINTEND(bugprone-macro-parentheses)

struct Loop {
  void (*run)();
  int flopsPerInstruction;
};

#if defined(__x86_64__)
[[gnu::target("avx512bf16")]] void avx512Bf16() { KILN_PEAK_LOOP(16, "vdpbf16ps %1, %1, %0", "v"); }
[[gnu::target("avx512f")]] void avx512() { KILN_PEAK_LOOP(16, "vfmadd231ps %1, %1, %0", "v"); }
[[gnu::target("avx,fma")]] void avx2() { KILN_PEAK_LOOP(8, "vfmadd231ps %1, %1, %0", "x"); }

Loop fp32Loop() {
  if (__builtin_cpu_supports("avx512f"))
    return {avx512, 32};
  return __builtin_cpu_supports("fma") ? Loop{avx2, 16} : Loop{};
}
Loop bf16Loop() { return __builtin_cpu_supports("avx512bf16") ? Loop{avx512Bf16, 64} : Loop{}; }
#elif defined(__aarch64__)
void neon() { KILN_PEAK_LOOP(4, "fmla %0.4s, %1.4s, %1.4s", "w"); }

Loop fp32Loop() { return {neon, 8}; }
Loop bf16Loop() { return {}; }
#else
Loop fp32Loop() { return {}; }
Loop bf16Loop() { return {}; }
#endif

std::vector<int> allowedCores() {
  cpu_set_t allowed{};
  sched_getaffinity(0, sizeof allowed, &allowed);
  std::vector<int> cores;
  for (int core = 0; core < CPU_SETSIZE; ++core)
    if (CPU_ISSET(core, &allowed))
      cores.push_back(core);
  return cores;
}

// Each core's best of several trials, since a disturbance can only lower the figure. All cores run
// at once, so that those that share an execution unit or a power limit show it.
double gigaflops(Loop loop) {
  std::vector<int> cores = allowedCores();
  std::vector<double> best(cores.size());
  auto measure = [&](size_t index) {
    cpu_set_t only{};
    CPU_SET(cores[index], &only);
    sched_setaffinity(0, sizeof only, &only);
    auto start = std::chrono::steady_clock::now();
    loop.run();
    std::chrono::duration<double, std::nano> time = std::chrono::steady_clock::now() - start;
    best[index] =
        std::max(best[index], 1.0 * steps * chains * loop.flopsPerInstruction / time.count());
  };
  for (int trial = 0; trial < trials; ++trial) {
    std::vector<std::jthread> workers;
    while (workers.size() < cores.size())
      workers.emplace_back(measure, workers.size());
  }
  return std::accumulate(best.begin(), best.end(), 0.0);
}

} // namespace

int main() {
  std::printf("{");
  if (Loop loop = fp32Loop(); loop.run)
    std::printf("\"fp32\": %.1f", gigaflops(loop));
  if (Loop loop = bf16Loop(); loop.run)
    std::printf(", \"bf16\": %.1f", gigaflops(loop));
  std::printf("}\n");
}
