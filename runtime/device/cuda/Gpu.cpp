// Calls the driver on the GPU's primary context, which is the one that cuBLASLt and NCCL use too.
#include "runtime/device/cuda/Gpu.h"

#include "runtime/base/ByteSize.h"

#include <algorithm>
#include <array>

namespace kiln::cuda {

int gpuCount() {
  Result status = driver().cuInit.unchecked(0);
  if (status != Result::Success && status != Result::NoDevice)
    throw failure("NVIDIA's driver does not start: {}; see whether nvidia-smi works",
                  describe(status));
  int count = 0;
  if (status == Result::Success)
    driver().cuDeviceGetCount(&count);
  if (count == 0)
    throw failure("NVIDIA's driver finds no GPU; check nvidia-smi and CUDA_VISIBLE_DEVICES, or "
                  "compile with --target host to run on the CPU");
  return count;
}

Gpu::Gpu(int ordinal) {
  if (int count = gpuCount(); ordinal >= count)
    throw badInput("there is no GPU {}: this process sees {}, numbered from 0; change --device or "
                   "CUDA_VISIBLE_DEVICES",
                   ordinal, count);
  api.cuDeviceGet(&device, ordinal);
  std::array<char, 256> model{};
  api.cuDeviceGetName(model.data(), model.size() - 1, device);
  label = fmt::format("GPU {} ({})", ordinal, model.data());
  if (Result status = api.cuDevicePrimaryCtxRetain.unchecked(&context, device);
      status != Result::Success)
    throw failure(
        "{} cannot be used: {}; check in nvidia-smi what is using it, or choose another with "
        "--device",
        label, describe(status));
  makeCurrent();
}

Gpu::~Gpu() { api.cuDevicePrimaryCtxRelease.unchecked(device); }

// The status is not checked, because after a failure the next driver call fails too.
void Gpu::makeCurrent() const { api.cuCtxSetCurrent.unchecked(context); }

unsigned Gpu::capability() const {
  int major = 0, minor = 0;
  api.cuDeviceGetAttribute(&major, DeviceAttribute::CapabilityMajor, device);
  api.cuDeviceGetAttribute(&minor, DeviceAttribute::CapabilityMinor, device);
  return 10 * major + minor;
}

uint64_t Gpu::freeBytes() const {
  size_t free = 0, total = 0;
  api.cuMemGetInfo(&free, &total);
  return free;
}

// The driver rejects an allocation of zero bytes, so none is made.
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

std::chrono::nanoseconds Event::since(const Event &earlier) const {
  float milliseconds = 0;
  driver().cuEventElapsedTime(&milliseconds, earlier.handle.get(), handle.get());
  return std::chrono::round<std::chrono::nanoseconds>(
      std::chrono::duration<double, std::milli>(milliseconds));
}

void CommandStream::upload(Address to, std::span<const std::byte> from) const {
  if (!from.empty())
    driver().cuMemcpyHtoDAsync(to, from.data(), from.size(), handle());
}

void CommandStream::download(std::span<std::byte> to, Address from) const {
  if (!to.empty())
    driver().cuMemcpyDtoHAsync(to.data(), from, to.size(), handle());
}

void CommandStream::zero(Address to, uint64_t size) const {
  if (size > 0)
    driver().cuMemsetD8Async(to, 0, size, handle());
}

void CommandStream::copyRows(Address to, size_t toPitch, Address from, size_t fromPitch,
                             size_t rows, size_t rowBytes) const {
  Copy2D copy = {.from = {.type = MemoryType::Device, .address = from, .pitch = fromPitch},
                 .to = {.type = MemoryType::Device, .address = to, .pitch = toPitch},
                 .widthBytes = rowBytes,
                 .height = rows};
  if (rows > 0 && rowBytes > 0)
    driver().cuMemcpy2DAsync(&copy, handle());
}

void CommandStream::record(const Event &event) const {
  driver().cuEventRecord(event.handle.get(), handle());
}

void CommandStream::waitFor(const Event &event) const {
  driver().cuStreamWaitEvent(handle(), event.handle.get(), 0);
}

Graph CommandStream::capture(const std::function<void()> &enqueue) const {
  // In any other mode, an allocation on another thread would invalidate the capture.
  driver().cuStreamBeginCapture(handle(), CaptureMode::ThreadLocal);
  std::exception_ptr error;
  try {
    enqueue();
  } catch (...) {
    error = std::current_exception();
  }
  GraphObject *captured = nullptr;
  Result status = driver().cuStreamEndCapture.unchecked(handle(), &captured);
  Owned<GraphObject> graph = own(captured, driver().cuGraphDestroy);
  // Every launch after the invalidation fails too, each library in its own way.
  if (status == Result::CaptureInvalidated)
    return nullptr;
  if (error)
    std::rethrow_exception(error);
  if (status != Result::Success)
    throw failure("cuStreamEndCapture failed: {}", describe(status));
  return create(driver().cuGraphInstantiateWithFlags, driver().cuGraphExecDestroy, graph.get(), 0);
}

void CommandStream::launch(const Graph &graph) const {
  driver().cuGraphLaunch(graph.get(), handle());
}

static void requireNoFault(Result status) {
  if (status != Result::Success)
    throw failure("the GPU reports a fault: {}; to find the kernel, run the command under "
                  "compute-sanitizer",
                  describe(status));
}

void CommandStream::finish() const {
  requireNoFault(driver().cuStreamSynchronize.unchecked(handle()));
}

bool Event::isComplete() const {
  Result status = driver().cuEventQuery.unchecked(handle.get());
  if (status == Result::NotReady)
    return false;
  requireNoFault(status);
  return true;
}

} // namespace kiln::cuda
