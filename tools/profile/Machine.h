// Measures the roofline peaks of the current machine, and this process's resident memory.
#pragma once

#include <cstdint>
#include <map>
#include <string>

namespace kiln {

/// Peak FLOP/s for each precision, and peak memory bandwidth in bytes per second. Zero means
/// unknown.
struct RooflinePeaks {
  std::map<std::string, double> flops;
  double bytes = 0;

  /// A precision that the hardware lacks is computed in fp32.
  double flopsIn(const std::string &precision) const;
};

struct Machine {
  std::string name;
  int cores = 1;
  /// The thread count at which `peaks` were measured.
  int threads = 1;
  uint64_t memoryBytes = 0;
  /// The page size with which large anonymous mappings become resident.
  uint64_t pageBytes = 0;
  RooflinePeaks peaks;
  /// Read bandwidth in bytes per second, of one core alone and of all cores together.
  double singleCoreBandwidth = 0, allCoreBandwidth = 0;

  /// The read bandwidth of `own` threads while `busy` threads in total are reading.
  double readBandwidth(int own, int busy) const;
};

/// Takes about half a second. The bandwidth probe covers `modelBytes`, within limits, so that
/// caches help it as much as they help the model.
Machine measureMachine(int threads, uint64_t modelBytes);

/// Measures peak FLOP/s again and keeps the higher value, because other load on the machine may
/// have lowered the first measurement.
void remeasurePeakFlops(Machine &machine);

uint64_t residentBytes();

/// The peak resident set size since the last call to `resetPeakResident`.
uint64_t peakResidentBytes();
void resetPeakResident();

} // namespace kiln
