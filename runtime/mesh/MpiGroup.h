// A group of ranks connected by MPI.
#pragma once

#include "runtime/device/collectives/Collectives.h"
#include "runtime/mesh/MpiPlugin.h"
#include "runtime/mesh/SharedMemoryAllReduce.h"

#include <deque>
#include <functional>
#include <optional>
#include <vector>

namespace kiln {

/// Every wait yields the CPU, so there may be more ranks than cores.
class MpiGroup final : public Communicator {
public:
  explicit MpiGroup(std::unique_ptr<MpiCommunicator> communicator);

  /// The subgroup of the ranks that pass the same `color`, in their current order.
  MpiGroup split(int color) const;
  /// The subgroup of the ranks on this machine.
  MpiGroup localGroup() const;

  /// Enables all-reduce through shared memory if the group is small and on one machine. All its
  /// ranks must call this.
  void enableSharedMemory();

  int size() const override { return count; }
  int rank() const override { return ownRank; }

  void startAllReduce(const void *input, void *output, size_t count,
                      pef::ElementType type) override;
  void startAllGather(const void *shard, void *shards, size_t count,
                      pef::ElementType type) override;
  void startReduceScatter(const void *shards, void *shard, size_t count,
                          pef::ElementType type) override;
  void poll() override;
  void wait() override;
  void copyRows(const std::byte *from, size_t fromStride, std::byte *to, size_t toStride,
                size_t rows, size_t bytes) override;
  void broadcast(std::span<std::byte> bytes) override;

  /// Sends a message of any length. Messages between two ranks arrive in order.
  void send(int to, std::span<const std::byte> message);
  /// Spins at first, and sleeps if the wait gets long.
  std::vector<std::byte> receive(int from);

  /// Sets an out-of-band flag on another rank.
  void signal(int to);
  bool isSignalled() const;

private:
  std::unique_ptr<MpiCommunicator> mpi;
  int count, ownRank;
  /// Collectives that have not started yet. They start in this order as earlier ones finish.
  std::deque<std::function<void()>> queued;
  std::optional<SharedMemoryAllReduce> sharedAllReduce;
};

} // namespace kiln
