// Collective communication between ranks: the interface that MPI and NCCL implement, and the code
// that runs a program's collective launches through it on any device.
#pragma once

#include "runtime/pef/Program.h"

#include <cstddef>
#include <span>

namespace kiln {

/// The ranks along one axis of the mesh, which must all start the same collectives in the same
/// order. Pointers are device addresses, and their memory must not be touched until `wait` returns.
/// The elements are fp32, or on GPUs also bf16 or fp16.
class Communicator {
public:
  virtual ~Communicator() = default;

  virtual int size() const = 0;
  virtual int rank() const = 0;

  /// `input` and `output` may be the same buffer. The result is bitwise identical on every rank.
  virtual void startAllReduce(const void *input, void *output, size_t count,
                              pef::ElementType type) = 0;
  /// `shards` holds `count` elements for each rank.
  virtual void startAllGather(const void *shard, void *shards, size_t count,
                              pef::ElementType type) = 0;
  virtual void startReduceScatter(const void *shards, void *shard, size_t count,
                                  pef::ElementType type) = 0;

  /// Makes progress on the started collectives without blocking.
  virtual void poll() = 0;
  /// Blocks until all started collectives are complete.
  virtual void wait() = 0;

  /// Copies `rows` rows of `bytes` bytes within the device, ordered with its launches.
  virtual void copyRows(const std::byte *from, size_t fromStride, std::byte *to, size_t toStride,
                        size_t rows, size_t bytes) = 0;

  /// Broadcasts bytes in host memory from rank 0.
  virtual void broadcast(std::span<std::byte> bytes) = 0;
};

/// One rank's two communicators, which operate on host memory.
struct Peers {
  Communicator &tensor;
  Communicator &data;
  /// This rank's index among the ranks on its machine, and the number of those ranks.
  int localRank;
  int localRanks;
};

/// Starts or waits for the launch's collective. `communicator` is the one for the collective's mesh
/// axis. `rows` holds the count of each row space, and `addresses` the address of each buffer.
void runCollective(const pef::ProgramT &program, const pef::LaunchT &launch,
                   std::span<const int64_t> rows, std::span<const std::byte *const> addresses,
                   Communicator &communicator);

} // namespace kiln
