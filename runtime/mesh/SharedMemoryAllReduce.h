// All-reduce through shared memory, for a few ranks on one machine.
#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <deque>
#include <span>

namespace kiln {

/// Each rank copies its input into its own ring buffer, and later sums all the rings. Neither step
/// needs another rank to take part at that moment, so a slightly late rank delays nobody.
class SharedMemoryAllReduce {
public:
  /// Each rank reads every ring, which is slower than MPI's algorithms with more ranks than this.
  static constexpr int maxRanks = 4;

  struct Ring {
    /// A ring is large enough for a layer's activations, and small enough for the last-level cache.
    static constexpr size_t slots = 32, slotElements = 1 << 16;

    /// How many chunks the ring's rank has copied in, and how many it has summed.
    alignas(64) std::atomic<uint64_t> published;
    alignas(64) std::atomic<uint64_t> summed;
    alignas(64) float chunks[slots][slotElements];
  };

  /// Takes one zero-initialized ring for each rank.
  SharedMemoryAllReduce(std::span<Ring> rings, int rank) : rings(rings), own(rings[rank]) {}

  /// `input` and `output` may be the same buffer. The result is bitwise identical on every rank.
  void start(const float *input, float *output, size_t count);
  /// Makes as much progress as it can without blocking, and returns whether all work is done.
  bool advance();

private:
  struct Chunk {
    const float *input;
    float *output;
    size_t count;
  };

  bool publishNext();
  bool sumNext();

  std::span<Ring> rings;
  Ring &own;
  /// The chunks that are not summed yet. The first one's sequence number is `own.summed`.
  std::deque<Chunk> chunks;
};

} // namespace kiln
