// Measures memory bandwidth by touching one word per cache line. Everything else is read from /proc
// and /sys.
#include "tools/profile/Machine.h"

#include "runtime/device/Cores.h"
#include "runtime/device/Pages.h"
#include "runtime/device/ThreadPool.h"
#include "runtime/pef/CpuFeatures.h"
#include "runtime/pef/Format.h"
#include "tools/profile/Peak.h"
#include "tools/profile/Stopwatch.h"

#include <fstream>

namespace kiln {

double RooflinePeaks::flopsIn(const std::string &precision) const {
  auto found = flops.find(flops.contains(precision) ? precision : "fp32");
  return found == flops.end() ? 0 : found->second;
}

double Machine::readBandwidth(int own, int busy) const {
  return own * std::min(singleCoreBandwidth, allCoreBandwidth / busy);
}

/// Returns the text after the colon on the first line that starts with `key`.
static std::string systemField(const char *path, std::string_view key) {
  std::ifstream file(path);
  for (std::string line; std::getline(file, line);)
    if (size_t start = line.find_first_not_of(": \t", line.find(':'));
        line.starts_with(key) && start != std::string::npos)
      return line.substr(start);
  return "";
}

static uint64_t systemBytes(const char *path, std::string_view key) {
  return std::strtoull(systemField(path, key).c_str(), nullptr, 10) << 10;
}

uint64_t residentBytes() { return systemBytes("/proc/self/status", "VmRSS"); }
uint64_t peakResidentBytes() { return systemBytes("/proc/self/status", "VmHWM"); }
void resetPeakResident() { std::ofstream("/proc/self/clear_refs") << "5"; }

static uint64_t anonymousPageBytes() {
  std::string modes;
  std::getline(std::ifstream("/sys/kernel/mm/transparent_hugepage/enabled"), modes);
  return modes.empty() || modes.ends_with("[never]") ? systemPageBytes() : pef::hugePageBytes;
}

/// Returns the best bandwidth over several passes, counting the bytes that cross the memory bus.
/// Each thread streams through several ranges at once, as a kernel does with its operands.
static double probeMemory(const Pages &memory, ThreadPool &pool, bool writes) {
  constexpr size_t wordsPerLine = 8, ranges = 4, passes = 4;
  auto *words = reinterpret_cast<volatile uint64_t *>(memory.data());
  size_t length = memory.bytes().size() / sizeof(uint64_t) / pool.size() / ranges;
  double best = 0;
  for (size_t pass = 0; pass < passes; ++pass) {
    Stopwatch watch;
    pool.runOnAll([=](int thread) {
      for (size_t word = 0; word < length; word += wordsPerLine)
        for (size_t range = 0; range < ranges; ++range) {
          volatile uint64_t &place = words[(thread * ranges + range) * length + word];
          if (uint64_t value = place; writes)
            place = value + 1;
        }
    });
    best = std::max(best, (writes ? 2 : 1) * memory.bytes().size() / watch.seconds());
  }
  return best;
}

void remeasurePeakFlops(Machine &machine) {
  constexpr int trials = 12;
  ThreadPool pool(machine.threads);
  for (const auto &[precision, rate] : measurePeaks(pool, trials))
    machine.peaks.flops[precision] = std::max(machine.peaks.flops[precision], rate);
}

Machine measureMachine(int threads, uint64_t modelBytes) {
  constexpr uint64_t minProbeBytes = 64 << 20, maxProbeBytes = 512 << 20;
  Machine machine{.name = systemField("/proc/cpuinfo", "model name"),
                  .cores = availableCores(),
                  .threads = threads,
                  .memoryBytes = availableMemory(),
                  .pageBytes = anonymousPageBytes()};
  if (machine.name.empty())
    machine.name = hostArchitecture();
  remeasurePeakFlops(machine);
  Pages memory(std::clamp(modelBytes, minProbeBytes, maxProbeBytes));
  {
    ThreadPool own(threads);
    machine.peaks.bytes = probeMemory(memory, own, /*writes=*/true);
  }
  auto readWith = [&](int count) {
    ThreadPool pool(count);
    return probeMemory(memory, pool, /*writes=*/false);
  };
  machine.singleCoreBandwidth = readWith(1);
  machine.allCoreBandwidth = readWith(machine.cores);
  machine.peaks.bytes = std::max(machine.peaks.bytes, machine.readBandwidth(threads, threads));
  return machine;
}

} // namespace kiln
