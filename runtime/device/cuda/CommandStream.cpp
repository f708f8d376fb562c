// The driver's calls that take a stream.
#include "runtime/device/cuda/CommandStream.h"

namespace kiln::cuda {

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
  GraphObject *captured = nullptr;
  try {
    enqueue();
  } catch (...) {
    driver().cuStreamEndCapture.unchecked(handle(), &captured);
    own(captured, driver().cuGraphDestroy).reset();
    throw;
  }
  driver().cuStreamEndCapture(handle(), &captured);
  Owned<GraphObject> graph = own(captured, driver().cuGraphDestroy);
  return create(driver().cuGraphInstantiateWithFlags, driver().cuGraphExecDestroy, graph.get(), 0);
}

void CommandStream::launch(const Graph &graph) const {
  driver().cuGraphLaunch(graph.get(), handle());
}

void CommandStream::finish() const {
  if (Result status = driver().cuStreamSynchronize.unchecked(handle()); status != Result::Success)
    throw failure("the GPU reports a fault: {}; to find the kernel, run the command under "
                  "compute-sanitizer",
                  describe(status));
}

} // namespace kiln::cuda
