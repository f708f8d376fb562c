// The interface between the runtime and MPI. Open MPI and MPICH have different ABIs, so the plug-in
// is built once for each, and none of their handles or constants appears here.
#pragma once

#include <cstddef>
#include <memory>
#include <span>

namespace kiln {

/// A communicator, with the requests that were started on it. MPI ends the job on an error.
class MpiCommunicator {
public:
  virtual ~MpiCommunicator() = default;

  virtual int size() const = 0;
  virtual int rank() const = 0;

  /// The subgroup of the ranks that pass the same `color`, in their current order.
  virtual std::unique_ptr<MpiCommunicator> split(int color) const = 0;
  /// The ranks that can share memory with this one.
  virtual std::unique_ptr<MpiCommunicator> splitByMachine() const = 0;
  /// Allocates memory on rank 0 that all ranks map. It lives as long as the process.
  virtual std::span<std::byte> allocateShared(size_t bytes) const = 0;

  virtual void startSend(std::span<const std::byte> data, int to, int tag) = 0;
  virtual void startReceive(std::span<std::byte> data, int from, int tag) = 0;
  /// The root is rank 0.
  virtual void startBroadcast(std::span<std::byte> data) = 0;
  /// `input` and `output` may be the same buffer.
  virtual void startAllReduce(const float *input, float *output, int count) = 0;
  virtual void startAllGather(const float *shard, float *shards, int count) = 0;
  virtual void startReduceScatter(const float *shards, float *shard, int count) = 0;

  /// The number of requests in flight. It drops to zero when `test` finds all of them complete.
  virtual size_t pending() const = 0;
  virtual void test() = 0;

  /// Whether a message with this tag is waiting from any rank.
  virtual bool probe(int tag) const = 0;
};

struct MpiPlugin {
  /// Initializes MPI and returns the world communicator.
  std::unique_ptr<MpiCommunicator> (*initialize)();
  void (*finalize)();
};

} // namespace kiln
