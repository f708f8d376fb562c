// Gives each allocation its own address window, which is never reused.
#include "test/cuda/interpreter/GlobalMemory.h"

#include "test/cuda/interpreter/Types.h"

#include <sys/mman.h>

#include <algorithm>

namespace kiln::ptx {

static constexpr uint64_t mappedPerByte = sizeof(Shadow) + 1;

GlobalMemory::Allocation::Allocation(uint64_t size) : size(size) {
  void *mapping = ::mmap(nullptr, size * mappedPerByte, PROT_READ | PROT_WRITE,
                         MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  if (mapping == MAP_FAILED)
    throw Fault("cannot map {} bytes and their shadows", size);
  shadows = static_cast<Shadow *>(mapping);
  bytes = reinterpret_cast<std::byte *>(shadows + size);
}

GlobalMemory::Allocation::~Allocation() { ::munmap(shadows, size * mappedPerByte); }

uint64_t GlobalMemory::allocate(uint64_t size) {
  // Start above the host's 47-bit address space.
  allocations.resize(std::max<size_t>(allocations.size(), 256));
  allocations.push_back(std::make_unique<Allocation>(size));
  inUse += size;
  return ((allocations.size() - 1) << windowBits) + firstOffset;
}

void GlobalMemory::free(uint64_t address) {
  checkBounds(address, 0);
  if (offsetOf(address) != 0)
    throw Fault("{:#x} is not the start of an allocation", address);
  inUse -= allocations[address >> windowBits]->size;
  allocations[address >> windowBits].reset();
}

void GlobalMemory::checkBounds(uint64_t address, uint64_t size) const {
  uint64_t index = address >> windowBits, offset = offsetOf(address);
  if (index >= allocations.size() || !allocations[index])
    throw Fault("{:#x} is not an address of device memory", address);
  const Allocation &allocation = *allocations[index];
  if (offset > allocation.size || size > allocation.size - offset)
    throw Fault("{} bytes at offset {} are out of the bounds of an allocation of {}", size,
                static_cast<int64_t>(offset), allocation.size);
}

void GlobalMemory::touch(uint64_t address, uint64_t size) {
  checkBounds(address, size);
  Allocation &allocation = *allocations[address >> windowBits];
  uint64_t end = std::clamp(offsetOf(address) + size + 4096, allocation.poisoned, allocation.size);
  std::memset(allocation.bytes + allocation.poisoned, poison, end - allocation.poisoned);
  allocation.poisoned = end;
}

} // namespace kiln::ptx
