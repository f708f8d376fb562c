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

/// Called after each launch with its index in the entry point.
using LaunchObserver = std::function<void(size_t launch, std::chrono::nanoseconds elapsed)>;

/// Gives the observer for a call whose inputs the stream holds, on the thread that makes it.
using CallWatcher = std::function<LaunchObserver(const Stream &, size_t entry, Parallelism)>;

/// Give a Device its weights, by `mapWeights` or `bind`, before making a Stream on it. The artifact
/// or program must outlive it, and so must the peers. Zero threads means the default.
class Device {
public:
  /// Loads the code. A machine that cannot run it is told what would serve. `gpu` is the number of
  /// the first GPU that this machine's ranks take.
  Device(const Artifact &artifact, int threads, const Peers *peers = nullptr,
         std::optional<int> gpu = std::nullopt);

  /// The same for a program that is not yet in a file.
  Device(const pef::ProgramT &program, std::span<const std::byte> code, int threads);
  ~Device();

  /// Verifies and uses this rank's Weights segment. An artifact without one is an error. A training
  /// program gets a copy that it may write.
  void mapWeights(const Artifact &artifact);

  /// Makes the weights by running the "bind" entry point on the tensors of `source`.
  void bind(ParameterSource &source);

  /// Copies elements of a parameter's `master`, `gradient`, `first_moment` or `second_moment`
  /// buffer in a training program, from the `first` on.
  void read(int32_t buffer, uint64_t first, std::span<float> elements);
  void write(int32_t buffer, uint64_t first, std::span<const float> elements);

  /// Makes the State storage zeros again, and gives the host's memory for it back.
  void clearState() { backend->clearState(); }

  /// Shows it every call that brings no observer of its own, or with null ends that. No stream may
  /// be in a call.
  void watchCalls(CallWatcher given) { watcher = std::move(given); }

  const pef::ProgramT &program() const { return backend->program; }
  std::span<const std::byte> weights() const { return backend->weights(); }
  ThreadPool &pool() { return threadPool; }

private:
  friend class Stream;

  Device(const pef::ProgramT &program, std::span<const std::byte> code, int threads,
         std::string_view source, const Peers *peers, std::optional<int> gpu);

  const pef::BufferT &holderOf(int32_t buffer, uint64_t first, uint64_t count) const;

  ThreadPool threadPool;
  std::unique_ptr<Backend> backend;
  bool hasWeights = false;
  CallWatcher watcher;
  /// Null unless KILN_LAUNCH_TIMES is set.
  std::unique_ptr<KernelTimes> kernelTimes;
};

} // namespace kiln
