// Detects data races: two accesses to one location, at least one a write, that no barrier orders.
#pragma once

#include <cstdint>

namespace kiln::ptx {

/// Identifies an access: a clock tick, three flags and a thread index. The clock ticks when a
/// launch or a block starts, and at each barrier.
using Stamp = uint64_t;
constexpr Stamp severalLanes = 1 << 10, severalWarps = 1 << 11, inFlight = 1 << 12, tick = 1 << 13;

/// The last accesses to one granule of memory.
struct Shadow {
  Stamp write, read;
};

enum class Access : uint8_t {
  Read,
  Write,
  /// A write that does not change the value, which many threads may make at once.
  Rewrite,
  Atomic,
  /// The start and the end of a cp.async, between which nothing may touch its destination.
  StartCopy,
  FinishCopy,
};

/// Determines which earlier accesses happen before the current access of one thread.
struct RaceChecker {
  /// The start of the launch, or for shared memory, the start of the block.
  Stamp memoryStart;
  Stamp blockStart, lastBarrier, lastWarpBarrier;
  /// The current clock tick and thread index.
  Stamp now;

  void record(Shadow &shadow, Access access) const {
    if (shadow.write >= memoryStart) {
      if (shadow.write & inFlight ? access != Access::FinishCopy
                                  : access != Access::Rewrite && !follows(shadow.write))
        report(shadow.write, "wrote");
    }
    if (access == Access::Read) {
      if (follows(shadow.read))
        shadow.read = now;
      else if (shadow.read >= blockStart)
        shadow.read = now | severalLanes | (isOwnWarp(shadow.read) ? 0 : severalWarps);
    } else if (!follows(shadow.read)) {
      report(shadow.read, "read");
    } else if (access != Access::Atomic) {
      shadow.write = now | (access == Access::StartCopy ? inFlight : 0);
    }
  }

private:
  bool isOwnWarp(Stamp earlier) const { return ((earlier ^ now) & (severalWarps | 0x3e0)) == 0; }

  bool follows(Stamp earlier) const {
    if (earlier < blockStart)
      return earlier < memoryStart;
    return earlier < lastBarrier || (earlier ^ now) % tick == 0 ||
           (earlier < lastWarpBarrier && isOwnWarp(earlier));
  }

  [[noreturn]] void report(Stamp earlier, const char *verb) const;
};

} // namespace kiln::ptx
