// Memory on the current GPU, and memory on the host that it can reach by itself.
#pragma once

#include "runtime/device/cuda/Driver.h"

#include <cstddef>

namespace kiln::cuda {

/// Uninitialized memory on the current GPU, aligned to 256 bytes.
class DeviceMemory {
public:
  DeviceMemory() = default;
  explicit DeviceMemory(uint64_t size);

  Address address() const { return reinterpret_cast<Address>(memory.get()); }

private:
  struct Free {
    void operator()(void *address) const { function(reinterpret_cast<Address>(address)); }
    Result (*function)(Address);
  };

  std::unique_ptr<void, Free> memory;
};

/// Page-locked host memory, which a stream can copy asynchronously, in order with its launches.
class PinnedMemory {
public:
  PinnedMemory() = default;
  /// The memory is zero-initialized.
  explicit PinnedMemory(uint64_t size);

  std::span<std::byte> bytes() const { return {static_cast<std::byte *>(memory.get()), size}; }

private:
  Owned<void> memory;
  uint64_t size = 0;
};

} // namespace kiln::cuda
