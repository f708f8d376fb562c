// A counter-based generator, whose every output is a pure function of where it is used.
#pragma once

#include <cstdint>

namespace kiln {

/// Output number `counter` of the SplitMix64 generator that starts at `key`. An output serves as
/// the key of a further generator.
constexpr uint64_t splitMix(uint64_t key, uint64_t counter) {
  uint64_t bits = key + (counter + 1) * 0x9e3779b97f4a7c15;
  bits = (bits ^ bits >> 30) * 0xbf58476d1ce4e5b9;
  bits = (bits ^ bits >> 27) * 0x94d049bb133111eb;
  return bits ^ bits >> 31;
}

} // namespace kiln
