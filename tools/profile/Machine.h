// The limits of the machine that a profile runs on, and this process's share of its memory.
#pragma once

#include <cstdint>
#include <map>
#include <string>

namespace kiln {

/// The two lines of a roofline, each a second. Zero stands for one that is not known.
struct RooflinePeaks {
  std::map<std::string, double> flops;
  double bytes = 0;

  /// A precision that the hardware lacks is computed in fp32.
  double flopsIn(const std::string &precision) const;
};

struct Machine {
  std::string name;
  int cores = 1;
  /// Those that the roofs are for.
  int threads = 1;
  uint64_t memoryBytes = 0;
  /// The unit in which large anonymous memory becomes resident.
  uint64_t pageBytes = 0;
  RooflinePeaks peaks;
  /// The bytes a second that one core reads when it is alone, and that all cores read together.
  double singleCoreBandwidth = 0, allCoreBandwidth = 0;

  /// What `own` threads read a second while `busy` are reading, those included.
  double readBandwidth(int own, int busy) const;
};

/// Takes about half a second. Memory is probed over as many bytes as a model streams, within
/// limits, so that caches help the probe as much as they help the model.
Machine measureMachine(int threads, uint64_t modelBytes);

/// Measures the arithmetic again and keeps the better figure, since other work on the machine may
/// have lasted through the first measurement.
void remeasurePeakFlops(Machine &machine);

uint64_t residentBytes();

/// The most that was resident since `resetPeakResident`.
uint64_t peakResidentBytes();
void resetPeakResident();

} // namespace kiln
