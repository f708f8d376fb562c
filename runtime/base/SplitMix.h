// A counter-based random number generator: each output is a pure function of a key and a counter.
#pragma once

#include <cstdint>

namespace kiln {

/// Returns output number `counter` of the SplitMix64 generator seeded with `key`. An output can be
/// used as the key of another generator.
constexpr uint64_t splitMix(uint64_t key, uint64_t counter) {
  uint64_t bits = key + (counter + 1) * 0x9e3779b97f4a7c15;
  bits = (bits ^ bits >> 30) * 0xbf58476d1ce4e5b9;
  bits = (bits ^ bits >> 27) * 0x94d049bb133111eb;
  return bits ^ bits >> 31;
}

} // namespace kiln
