// The driver refuses an allocation of no bytes, so none is made.
#include "runtime/device/cuda/Memory.h"

#include "runtime/base/ByteSize.h"

#include <algorithm>

namespace kiln::cuda {

DeviceMemory::DeviceMemory(uint64_t size) {
  if (size == 0)
    return;
  Address start = 0;
  Result status = driver().cuMemAlloc.unchecked(&start, size);
  if (status == Result::OutOfMemory)
    throw failure("the GPU has no room for another {}; stop other programs on it, lower --threads, "
                  "or compile with a --memory_budget",
                  approximateByteSize(size));
  if (status != Result::Success)
    throw failure("cuMemAlloc failed: {}", describe(status));
  memory = {reinterpret_cast<void *>(start), {driver().cuMemFree.unchecked}};
}

PinnedMemory::PinnedMemory(uint64_t size) : size(size) {
  if (size == 0)
    return;
  memory = create(driver().cuMemAllocHost, driver().cuMemFreeHost, size);
  std::ranges::fill(bytes(), std::byte{0});
}

} // namespace kiln::cuda
