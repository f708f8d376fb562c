// The driver's allocations and copies. A copy accesses pinned memory when its stream executes it,
// and pageable memory before the call returns.
#include "test/cuda/standins/Machine.h"

#include <map>

using namespace kiln::standin;

static std::map<const void *, std::vector<std::byte>> &pinnedBlocks() {
  static std::map<const void *, std::vector<std::byte>> blocks;
  return blocks;
}

static bool isPinned(const void *address, size_t size) {
  auto after = pinnedBlocks().upper_bound(address);
  if (after == pinnedBlocks().begin())
    return false;
  const std::vector<std::byte> &block = std::prev(after)->second;
  size_t offset = reinterpret_cast<uintptr_t>(address) - reinterpret_cast<uintptr_t>(block.data());
  require(offset >= block.size() || size <= block.size() - offset,
          "a copy runs past the end of pinned memory");
  return offset < block.size();
}

static void requireNoCapture() {
  require(!isCapturingOnThisThread(), "the call is not allowed during a capture");
}

static void finishAllStreams(Machine &machine) {
  requireNoCapture();
  for (auto &[handle, queue] : machine.streams)
    queue->finish();
}

CUresult cuMemGetInfo(size_t *free, size_t *total) {
  return runDriverCall(__func__, [&](Machine &machine) {
    *total = machine.memoryBytes;
    *free = *total - std::min(*total, machine.memory.bytesInUse());
  });
}

CUresult cuMemAlloc(CUdeviceptr *address, size_t size) {
  bool fits = true;
  CUresult result = runDriverCall(__func__, [&](Machine &machine) {
    requireNoCapture();
    require(size > 0, "the size is zero");
    fits = machine.memory.bytesInUse() + size <= machine.memoryBytes;
    if (fits)
      *address = machine.memory.allocate(size);
  });
  return fits ? result : CUDA_ERROR_OUT_OF_MEMORY;
}

CUresult cuMemFree(CUdeviceptr address) {
  return runDriverCall(__func__, [&](Machine &machine) {
    finishAllStreams(machine);
    machine.memory.free(address);
  });
}

CUresult cuMemAllocHost(void **address, size_t size) {
  return runDriverCall(__func__, [&](Machine &) {
    requireNoCapture();
    require(size > 0, "the size is zero");
    std::vector<std::byte> block(size, std::byte{kiln::ptx::poison});
    *address = block.data();
    pinnedBlocks()[*address] = std::move(block);
  });
}

CUresult cuMemFreeHost(void *address) {
  return runDriverCall(__func__, [&](Machine &machine) {
    finishAllStreams(machine);
    require(pinnedBlocks().erase(address) == 1, "the address is not that of pinned memory");
  });
}

CUresult cuMemcpyHtoDAsync(CUdeviceptr to, const void *from, size_t size, CUstream stream) {
  return runDriverCall(__func__, [&](Machine &machine) {
    machine.memory.at(to, size);
    machine.enqueue(stream,
                    [=, &machine] { std::memcpy(machine.memory.at(to, size), from, size); });
    if (!isPinned(from, size)) {
      requireNoCapture();
      machine.queueOf(stream).finish();
    }
  });
}

CUresult cuMemcpyDtoHAsync(void *to, CUdeviceptr from, size_t size, CUstream stream) {
  return runDriverCall(__func__, [&](Machine &machine) {
    machine.memory.at(from, size);
    machine.enqueue(stream,
                    [=, &machine] { std::memcpy(to, machine.memory.at(from, size), size); });
    if (!isPinned(to, size)) {
      requireNoCapture();
      machine.queueOf(stream).finish();
    }
  });
}

CUresult cuMemcpy2DAsync(const CUDA_MEMCPY2D *description, CUstream stream) {
  return runDriverCall(__func__, [&](Machine &machine) {
    CUDA_MEMCPY2D copy = *description;
    require(copy.srcMemoryType == CU_MEMORYTYPE_DEVICE &&
                copy.dstMemoryType == CU_MEMORYTYPE_DEVICE,
            "only copies within the device are supported");
    require(copy.srcPitch >= copy.srcXInBytes + copy.WidthInBytes &&
                copy.dstPitch >= copy.dstXInBytes + copy.WidthInBytes,
            "a pitch is less than the width");
    machine.enqueue(stream, [copy, &memory = machine.memory] {
      for (size_t row = 0, size = copy.WidthInBytes; row < copy.Height; ++row)
        std::memcpy(
            memory.at(copy.dstDevice + (copy.dstY + row) * copy.dstPitch + copy.dstXInBytes, size),
            memory.at(copy.srcDevice + (copy.srcY + row) * copy.srcPitch + copy.srcXInBytes, size),
            size);
    });
  });
}

CUresult cuMemsetD8Async(CUdeviceptr to, unsigned char value, size_t size, CUstream stream) {
  return runDriverCall(__func__, [&](Machine &machine) {
    machine.enqueue(stream,
                    [=, &machine] { std::memset(machine.memory.at(to, size), value, size); });
  });
}
