// A device's global memory. Its addresses are not valid host pointers.
#pragma once

#include "test/cuda/interpreter/Races.h"

#include <cstddef>
#include <cstring>
#include <memory>
#include <vector>

namespace kiln::ptx {

/// New memory is filled with this byte, which reads as NaN in every float type and -1 in every
/// integer.
constexpr int poison = 0xff;

class GlobalMemory {
public:
  /// Returns an address that is aligned to 256 bytes, as the driver guarantees, but to no larger
  /// power of two.
  uint64_t allocate(uint64_t size);
  void free(uint64_t address);
  uint64_t bytesInUse() const { return inUse; }

  /// Throws unless the bytes lie within one allocation.
  void checkBounds(uint64_t address, uint64_t size) const;

  /// Checks the bounds, and returns the host pointer to the bytes.
  std::byte *at(uint64_t address, uint64_t size) {
    uint64_t index = address >> windowBits, offset = offsetOf(address);
    Allocation *allocation = index < allocations.size() ? allocations[index].get() : nullptr;
    if (!allocation || offset > allocation->poisoned || size > allocation->poisoned - offset)
      touch(address, size);
    return allocations[index]->bytes + offset;
  }

  /// Returns the shadow state, one entry per 2^shift bytes, for an address that `at` has accepted.
  Shadow *shadowAt(uint64_t address, int shift) {
    return allocations[address >> windowBits]->shadows + (offsetOf(address) >> shift);
  }

  /// Advances the clock that orders all accesses.
  Stamp nextTick() { return clock += tick; }

private:
  /// Pages are committed and poisoned on first access.
  struct Allocation {
    explicit Allocation(uint64_t size);
    Allocation(const Allocation &) = delete;
    ~Allocation();

    uint64_t size, poisoned = 0;
    Shadow *shadows;
    std::byte *bytes;
  };

  static constexpr int windowBits = 40;
  static constexpr uint64_t firstOffset = 256;

  static uint64_t offsetOf(uint64_t address) {
    return address % (uint64_t{1} << windowBits) - firstOffset;
  }

  void touch(uint64_t address, uint64_t size);

  std::vector<std::unique_ptr<Allocation>> allocations;
  uint64_t inUse = 0;
  Stamp clock = 0;
};

} // namespace kiln::ptx
