// A CUDA stream: work for the current GPU, which runs in order while the host goes on.
#pragma once

#include "runtime/device/cuda/Driver.h"

#include <cstddef>
#include <functional>

namespace kiln::cuda {

/// A place in a stream, for which another can wait.
struct Event {
  Owned<EventObject> handle = create(driver().cuEventCreate, driver().cuEventDestroy, untimedEvent);
};

/// Work that was recorded once, and is launched as a whole.
using Graph = Owned<ExecutableObject>;

/// The host's side of a copy must stay as it is until `finish`.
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

  /// Records the work that `enqueue` gives this stream, and does not run it.
  Graph capture(const std::function<void()> &enqueue) const;
  void launch(const Graph &graph) const;

  /// Waits for all the work, and reports a fault in any of it.
  void finish() const;

private:
  Owned<StreamObject> stream =
      create(driver().cuStreamCreate, driver().cuStreamDestroy, nonBlockingStream);
};

} // namespace kiln::cuda
