// The seam between Device and Stream, which check their callers, and a kind of hardware.
#pragma once

#include "runtime/device/ThreadPool.h"
#include "runtime/device/collectives/Communicator.h"
#include "runtime/pef/Artifact.h"

#include <memory>
#include <span>
#include <vector>

namespace kiln {

enum class Parallelism {
  /// Every launch is shared among the device's threads: the lowest latency.
  Pool,
  /// With one such stream on each thread of `pool().runOnAll`, the highest throughput.
  CallingThread,
};

/// One stream's working memory and launches. Every method returns when its work is done, and every
/// span lies in the host's memory.
class Queue {
public:
  explicit Queue(const pef::ProgramT &program) : program(program), counts(program.spaces.size()) {}
  Queue(const Queue &) = delete;
  Queue &operator=(const Queue &) = delete;
  virtual ~Queue() = default;

  /// The count of each row space.
  std::span<const int64_t> rows() const { return counts; }
  virtual void setRows(size_t space, int64_t count) { counts[space] = count; }

  bool skips(const pef::LaunchT &launch) const {
    return launch.skip_if_empty >= 0 && counts[launch.skip_if_empty] == 0;
  }

  /// Where the caller writes or reads a port's buffer, with its row space full.
  virtual std::span<std::byte> port(size_t buffer) = 0;

  virtual void call(size_t entry, Parallelism parallelism) = 0;

  /// The same in steps, for a caller that has work to do between the launches.
  virtual void sendInputs(size_t /*entry*/) {}
  virtual void launch(size_t entry, size_t index, Parallelism parallelism) = 0;
  virtual void fetchOutputs(size_t /*entry*/) {}

  /// These are as in Stream.
  virtual std::span<const std::byte> buffer(size_t index) = 0;
  virtual void attach(size_t index, const std::byte *address) = 0;
  virtual void commitMemory() = 0;
  virtual void releaseMemory() = 0;

protected:
  const pef::ProgramT &program;
  std::vector<int64_t> counts;
};

/// The code, weights and state that a device's queues share. Its methods are as in Device.
class Backend {
public:
  Backend(const pef::ProgramT &program, const Peers *peers) : program(program), peers(peers) {}
  Backend(const Backend &) = delete;
  Backend &operator=(const Backend &) = delete;
  virtual ~Backend() = default;

  virtual void mapWeights(const Artifact &artifact) = 0;
  /// Makes the Weights storage one that `bind` may write.
  virtual void reserveWeights() = 0;
  virtual std::span<const std::byte> weights() = 0;

  /// These take a buffer of Weights or State storage.
  virtual void read(const pef::BufferT &buffer, uint64_t offset, std::span<std::byte> bytes) = 0;
  virtual void write(const pef::BufferT &buffer, uint64_t offset,
                     std::span<const std::byte> bytes) = 0;
  virtual void clearState() = 0;

  virtual std::unique_ptr<Queue> makeQueue() = 0;

  int tensorRank() const { return peers ? peers->tensor.rank() : 0; }

  /// The value of an argument that is neither a buffer nor a count of rows.
  int64_t constantOf(const pef::Argument &argument) const {
    if (argument.kind() == pef::ArgumentKind::TensorRank)
      return tensorRank();
    if (argument.kind() == pef::ArgumentKind::DataRank)
      return peers ? peers->data.rank() : 0;
    return argument.value();
  }

  const pef::ProgramT &program;
  /// Null for a program of one rank.
  const Peers *const peers;
};

} // namespace kiln
