// What a device needs of the other ranks of its mesh.
#pragma once

#include <cstddef>
#include <span>

namespace kiln {

/// The ranks along one axis of the mesh, which all start the same collectives in the same order.
/// Addresses are the device's, and their memory is the communicator's until `wait` returns.
class Communicator {
public:
  virtual ~Communicator() = default;

  virtual int size() const = 0;
  virtual int rank() const = 0;

  /// `terms` may be `sums`. Every rank gets the same bits.
  virtual void startAllReduce(const float *terms, float *sums, size_t count) = 0;
  /// `shares` holds `count` elements for each rank.
  virtual void startAllGather(const float *share, float *shares, size_t count) = 0;
  virtual void startReduceScatter(const float *shares, float *share, size_t count) = 0;

  /// Moves along the collectives that have started, without waiting.
  virtual void poll() = 0;
  /// Completes them all.
  virtual void wait() = 0;

  /// Copies `rows` stretches of `count` elements within the device, in order with its launches.
  virtual void copyRows(const float *from, size_t fromStride, float *to, size_t toStride,
                        size_t rows, size_t count) = 0;

  /// Gives every rank the bytes that the first one has. These lie in the host's memory.
  virtual void broadcast(std::span<std::byte> bytes) = 0;
};

/// One rank's two communicators, on the host's memory.
struct Peers {
  Communicator &tensor;
  Communicator &data;
  /// This rank's place among those on its machine, and their number.
  int localRank;
  int localRanks;
};

} // namespace kiln
