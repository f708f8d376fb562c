// All-reduce among a few ranks on one machine, through memory that they share.
#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <deque>
#include <span>

namespace kiln {

/// Each rank copies its terms into a ring of its own, and later adds up all the rings. Neither step
/// needs another rank to take part at that moment, so one that is a little late holds nobody up.
class SharedMemoryAllReduce {
public:
  /// Each rank reads every ring, which with more ranks costs more than MPI's algorithms do.
  static constexpr int maxRanks = 4;

  struct Ring {
    /// Together they hold a layer's activations, and stay in the last cache.
    static constexpr size_t slots = 32, slotElements = 1 << 16;

    /// How many pieces its rank has copied in, and how many it has added up.
    alignas(64) std::atomic<uint64_t> published;
    alignas(64) std::atomic<uint64_t> summed;
    alignas(64) float pieces[slots][slotElements];
  };

  /// One ring for each rank, all zeros at first.
  SharedMemoryAllReduce(std::span<Ring> rings, int rank) : rings(rings), own(rings[rank]) {}

  /// `terms` may be `sums`. Every rank gets the same bits.
  void start(const float *terms, float *sums, size_t count);
  /// Does all that needs no waiting, and says whether nothing is left.
  bool advance();

private:
  struct Piece {
    const float *terms;
    float *sums;
    size_t count;
  };

  bool publishNext();
  bool sumNext();

  std::span<Ring> rings;
  Ring &own;
  /// Those that are not yet summed, so the first has the number `own.summed`.
  std::deque<Piece> pieces;
};

} // namespace kiln
