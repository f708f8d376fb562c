// RAII wrappers for the driver's objects: a GPU with its primary context, memory, streams, events
// and graphs.
#pragma once

#include "runtime/device/cuda/Driver.h"

#include <chrono>
#include <cstddef>
#include <functional>

namespace kiln::cuda {

/// The number of GPUs visible to this process. Throws if there are none.
int gpuCount();

/// A Gpu must outlive every object that is created while it is current.
class Gpu {
public:
  /// Leaves the context current on this thread.
  explicit Gpu(int ordinal);
  Gpu(const Gpu &) = delete;
  Gpu &operator=(const Gpu &) = delete;
  ~Gpu();

  /// Each thread must call this before it uses the GPU.
  void makeCurrent() const;

  /// For example, "GPU 0 (NVIDIA A100)".
  const std::string &name() const { return label; }
  /// The compute capability, for example 80 for sm_80.
  unsigned capability() const;
  uint64_t freeBytes() const;

private:
  const Driver &api = driver();
  int device = 0;
  ContextObject *context = nullptr;
  std::string label;
};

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

/// A point in one stream that another stream can wait for.
struct Event {
  /// Whether the work before the last record has finished. Throws if any work has faulted.
  bool isComplete() const;

  Event() : Event(untimedEvent) {}
  explicit Event(unsigned flags)
      : handle(create(driver().cuEventCreate, driver().cuEventDestroy, flags)) {}

  /// Both events must be timed, and their streams must have reached them.
  std::chrono::nanoseconds since(const Event &earlier) const;

  Owned<EventObject> handle;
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

  /// Captures the work that `enqueue` submits to this stream, without running it. Returns null if
  /// another thread invalidated the capture, as it does by synchronizing the whole device.
  Graph capture(const std::function<void()> &enqueue) const;
  void launch(const Graph &graph) const;

  /// Synchronizes the stream, and throws if any of its work faulted.
  void finish() const;

private:
  Owned<StreamObject> stream =
      create(driver().cuStreamCreate, driver().cuStreamDestroy, nonBlockingStream);
};

} // namespace kiln::cuda
