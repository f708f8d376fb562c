// A CUDA stream: work for the current GPU, which runs in order while the host goes on.
#pragma once

#include "runtime/device/cuda/Driver.h"

#include <cstddef>
#include <functional>

namespace kiln::cuda {

/// A point in one stream that another stream can wait for.
struct Event {
  Owned<EventObject> handle = create(driver().cuEventCreate, driver().cuEventDestroy, untimedEvent);
};

/// An instantiated CUDA graph: work that is captured once and then launched as a whole.
using Graph = Owned<ExecutableObject>;

/// A CUDA stream, whose work runs in order and asynchronously to the host. The host memory of a
/// copy must stay valid and unchanged until `finish`.
class CommandStream {
public:
  StreamObject *handle() const { return stream.get(); }

  void upload(Address to, std::span<const std::byte> from) const;
  void download(std::span<std::byte> to, Address from) const;
  void zero(Address to, uint64_t size) const;
  void copyRows(Address to, size_t toPitch, Address from, size_t fromPitch, size_t rows,
                size_t rowBytes) const;

  void record(const Event &event) const;
  void waitFor(const Event &event) const;

  /// Captures the work that `enqueue` submits to this stream, without running it.
  Graph capture(const std::function<void()> &enqueue) const;
  void launch(const Graph &graph) const;

  /// Synchronizes the stream, and throws if any of its work faulted.
  void finish() const;

private:
  Owned<StreamObject> stream =
      create(driver().cuStreamCreate, driver().cuStreamDestroy, nonBlockingStream);
};

} // namespace kiln::cuda
