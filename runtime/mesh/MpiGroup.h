// A set of ranks that MPI connects.
#pragma once

#include "runtime/device/collectives/Communicator.h"
#include "runtime/mesh/MpiPlugin.h"
#include "runtime/mesh/SharedMemoryAllReduce.h"

#include <deque>
#include <functional>
#include <optional>
#include <vector>

namespace kiln {

/// Every wait gives way to other processes, so ranks may outnumber cores.
class MpiGroup final : public Communicator {
public:
  explicit MpiGroup(std::unique_ptr<MpiCommunicator> communicator);

  /// The ranks that give the same `color`, in their order here.
  MpiGroup split(int color) const;
  /// The ranks on this one's machine.
  MpiGroup neighbours() const;

  /// Lets a few ranks that are all on one machine sum through shared memory. They all call this.
  void shareMemory();

  int size() const override { return count; }
  int rank() const override { return place; }

  void startAllReduce(const float *terms, float *sums, size_t count) override;
  void startAllGather(const float *share, float *shares, size_t count) override;
  void startReduceScatter(const float *shares, float *share, size_t count) override;
  void poll() override;
  void wait() override;
  void copyRows(const float *from, size_t fromStride, float *to, size_t toStride, size_t rows,
                size_t count) override;
  void broadcast(std::span<std::byte> bytes) override;

  /// Sends a message of any length. Those between two ranks keep their order.
  void send(int to, std::span<const std::byte> message);
  /// Sleeps if the message is long in coming.
  std::vector<std::byte> receive(int from);

  /// Raises a flag at another rank, apart from the messages.
  void signal(int to);
  bool isSignalled() const;

private:
  std::unique_ptr<MpiCommunicator> mpi;
  int count, place;
  /// Collectives that start, in this order, as earlier ones finish.
  std::deque<std::function<void()>> queued;
  std::optional<SharedMemoryAllReduce> sharedSums;
};

} // namespace kiln
