// The interface that each kind of hardware implements. Device and Stream validate their arguments
// and then forward to it.
#pragma once

#include "runtime/device/ThreadPool.h"
#include "runtime/device/collectives/Collectives.h"
#include "runtime/pef/Artifact.h"
#include "runtime/pef/Signature.h"

#include <chrono>
#include <functional>
#include <memory>
#include <span>
#include <vector>

namespace kiln {

enum class Parallelism {
  /// All of the device's threads work on each launch, which gives the lowest latency.
  Pool,
  /// Only the calling thread works. One such stream on each thread of `pool().runOnAll` gives the
  /// highest throughput.
  CallingThread,
};

/// Which launches of an entry point a call runs. One that takes its outputs' gradients has a
/// backward part, which continues in the working memory that its forward part left.
enum class CallPart { Whole, Forward, Backward };

/// The index of a part's first launch, and one past its last.
inline std::pair<size_t, size_t> launchesOf(const pef::EntryPointT &entry, CallPart part) {
  return {part == CallPart::Backward ? entry.first_backward_launch : 0,
          part == CallPart::Forward ? entry.first_backward_launch : entry.launches.size()};
}

inline bool isPortOf(CallPart part, const pef::PortT &port) {
  return part == CallPart::Whole ||
         pef::belongsToBackward(port.role) == (part == CallPart::Backward);
}

/// Receives a launch's index in its entry point, and the time that it took.
using LaunchTimer = std::function<void(size_t launch, std::chrono::nanoseconds elapsed)>;

/// One stream's working memory and launches. Every method is synchronous, and every span is in host
/// memory.
class Queue {
public:
  explicit Queue(const pef::ProgramT &program) : program(program), counts(program.spaces.size()) {}
  Queue(const Queue &) = delete;
  Queue &operator=(const Queue &) = delete;
  virtual ~Queue() = default;

  /// The current number of rows in each row space.
  std::span<const int64_t> rows() const { return counts; }
  virtual void setRows(size_t space, int64_t count) { counts[space] = count; }

  bool skips(const pef::LaunchT &launch) const {
    return launch.skip_if_empty >= 0 && counts[launch.skip_if_empty] == 0;
  }

  /// The memory through which the caller writes or reads a port's buffer, at its maximum row count.
  virtual std::span<std::byte> port(size_t buffer) = 0;

  virtual void call(size_t entry, CallPart part, Parallelism parallelism) = 0;

  /// A `call` that also reports the time of each launch that it does not skip.
  virtual void timeCall(size_t entry, CallPart part, Parallelism parallelism,
                        const LaunchTimer &timer) {
    sendInputs(entry, part);
    auto [first, end] = launchesOf(*program.entry_points[entry], part);
    for (size_t i = first; i < end; ++i) {
      if (skips(*program.entry_points[entry]->launches[i]))
        continue;
      auto start = std::chrono::steady_clock::now();
      launch(entry, i, parallelism);
      timer(i, std::chrono::steady_clock::now() - start);
    }
    fetchOutputs(entry, part);
  }

  /// These three split `call` into steps, for a caller that has work to do between the launches.
  virtual void sendInputs(size_t /*entry*/, CallPart) {}
  virtual void launch(size_t entry, size_t index, Parallelism parallelism) = 0;
  virtual void fetchOutputs(size_t /*entry*/, CallPart) {}

  /// See the methods of the same names in Stream.
  virtual std::span<const std::byte> buffer(size_t index) = 0;
  virtual void attach(size_t index, const std::byte *address) = 0;
  virtual void commitMemory() = 0;
  virtual void releaseMemory() = 0;
  virtual std::optional<int64_t> countTasks(size_t /*entry*/, size_t /*index*/,
                                            int /*threads*/) const {
    return std::nullopt;
  }

protected:
  const pef::ProgramT &program;
  std::vector<int64_t> counts;
};

/// The code, weights and state that a device's queues share. Device documents the methods.
class Backend {
public:
  Backend(const pef::ProgramT &program, const Peers *peers) : program(program), peers(peers) {}
  Backend(const Backend &) = delete;
  Backend &operator=(const Backend &) = delete;
  virtual ~Backend() = default;

  virtual void mapWeights(const Artifact &artifact) = 0;
  /// Allocates writable Weights storage for `bind` to fill.
  virtual void reserveWeights() = 0;
  virtual std::span<const std::byte> weights() = 0;

  /// The buffer must be in Weights or State storage.
  virtual void read(const pef::BufferT &buffer, uint64_t offset, std::span<std::byte> bytes) = 0;
  virtual void write(const pef::BufferT &buffer, uint64_t offset,
                     std::span<const std::byte> bytes) = 0;
  virtual void clearState() = 0;
  virtual uint64_t spareMemory() const = 0;
  virtual void requireUsable() const {}

  virtual std::unique_ptr<Queue> makeQueue() = 0;

  int tensorRank() const { return peers ? peers->tensor.rank() : 0; }

  /// The value of a launch argument that is neither a buffer nor a row count.
  int64_t constantOf(const pef::Argument &argument) const {
    if (argument.kind() == pef::ArgumentKind::TensorRank)
      return tensorRank();
    if (argument.kind() == pef::ArgumentKind::DataRank)
      return peers ? peers->data.rank() : 0;
    return argument.value();
  }

  const pef::ProgramT &program;
  /// Null for a single-rank program.
  const Peers *const peers;
};

} // namespace kiln
