// A program that is ready to execute, on the CPU or on a GPU: the code, weights, state and
// threads that its streams share.
#pragma once

#include "runtime/device/Backend.h"
#include "runtime/device/ParameterSource.h"

#include <chrono>
#include <functional>

namespace kiln {

class KernelTimes;
class Stream;

/// Returns the timer for a call. It runs on the calling thread, after the stream has the inputs.
using CallHook = std::function<LaunchTimer(const Stream &, size_t entry, Parallelism)>;

/// Load the weights with `mapWeights` or `bind` before creating a Stream on a Device. An Autograd
/// program has none, as each stream attaches the caller's. The artifact or program, and the peers,
/// must outlive the device. Zero threads selects the default.
class Device {
public:
  /// Loads the code. If this machine cannot run it, the error suggests a compile command that would
  /// work. `gpu` is the index of the first GPU that this machine's ranks use.
  Device(const Artifact &artifact, int threads, const Peers *peers = nullptr,
         std::optional<int> gpu = std::nullopt);

  /// Loads a program that has not been written to a file yet.
  Device(const pef::ProgramT &program, std::span<const std::byte> code, int threads);
  ~Device();

  /// Verifies and uses this rank's Weights segment, and throws if the artifact has none. A training
  /// program gets a writable copy.
  void mapWeights(const Artifact &artifact);

  /// Computes the weights by running the Bind entry point on the tensors of `source`.
  void bind(ParameterSource &source);

  /// Copies elements, starting at index `first`, from or to a parameter's `master`, `gradient`,
  /// `first_moment` or `second_moment` buffer in a training program.
  void read(int32_t buffer, uint64_t first, std::span<float> elements);
  void write(int32_t buffer, uint64_t first, std::span<const float> elements);

  /// Zeroes the State storage and returns its host memory to the system.
  void clearState() { backend->clearState(); }

  /// An estimate of the bytes that are left for streams, beside the weights and the state.
  uint64_t spareMemory() const { return backend->spareMemory(); }

  /// Throws if a fault has made the device unusable for the rest of this process's life, as any
  /// fault on a GPU does. Any thread may call it, and it does not wait for the streams.
  void requireUsable() const { backend->requireUsable(); }

  const pef::ProgramT &program() const { return backend->program; }
  std::span<const std::byte> weights() const { return backend->weights(); }
  ThreadPool &pool() { return threadPool; }

private:
  friend class ScopedCallHook;
  friend class Stream;

  Device(const pef::ProgramT &program, std::span<const std::byte> code, int threads,
         std::string_view source, const Peers *peers, std::optional<int> gpu);

  const pef::BufferT &checkedBuffer(int32_t buffer, uint64_t first, uint64_t count) const;

  ThreadPool threadPool;
  std::unique_ptr<Backend> backend;
  bool hasWeights = false;
  CallHook callHook;
  /// Null unless KILN_LAUNCH_TIMES is set.
  std::unique_ptr<KernelTimes> kernelTimes;
};

/// While it exists, the device runs a hook for every call that has no observer of its own. No
/// stream may be in a call when it is created or destroyed.
class ScopedCallHook {
public:
  ScopedCallHook(Device &device, CallHook hook) : device(device) {
    device.callHook = std::move(hook);
  }
  ScopedCallHook(const ScopedCallHook &) = delete;
  ScopedCallHook &operator=(const ScopedCallHook &) = delete;
  ~ScopedCallHook() { device.callHook = nullptr; }

private:
  Device &device;
};

} // namespace kiln
