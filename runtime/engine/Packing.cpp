// Bin packing, longest sequence first. First fit finds a small number of bins, and a second pass,
// which always picks the emptiest bin, balances them.
#include "runtime/engine/Packing.h"

#include <numeric>
#include <optional>

namespace kiln {

/// Puts the examples in `order` into `count` micro-batches, each into the emptiest that has room.
/// Without a count, each goes into the first that has room, or else into a new one.
static std::optional<Packing> fillMicroBatches(std::span<const Sequence *const> batch,
                                               std::span<const size_t> order,
                                               const BatchLimits &limits,
                                               std::optional<size_t> count) {
  std::vector<MicroBatch> bins(count.value_or(0));
  Packing members(bins.size());
  for (size_t example : order) {
    const Sequence &sequence = *batch[example];
    size_t chosen = bins.size();
    for (size_t bin = 0; bin < bins.size(); ++bin)
      if (bins[bin].hasRoomFor(sequence, limits) &&
          (chosen == bins.size() || (count && bins[bin].tokens < bins[chosen].tokens)))
        chosen = bin;
    if (chosen == count)
      return std::nullopt;
    if (chosen == bins.size()) {
      bins.emplace_back();
      members.emplace_back();
    }
    bins[chosen].add(sequence);
    members[chosen].push_back(example);
  }
  return members;
}

static Packing packShard(std::span<const Sequence *const> batch, std::span<const size_t> order,
                         const BatchLimits &limits) {
  Packing best = *fillMicroBatches(batch, order, limits, std::nullopt);
  // With padding, first fit has grouped similar lengths, and mixing them would add work.
  for (size_t count = best.size(); count > 1 && !limits.padded; --count) {
    std::optional<Packing> even = fillMicroBatches(batch, order, limits, count);
    if (!even)
      break;
    best = std::move(*even);
  }
  for (std::vector<size_t> &members : best)
    std::ranges::sort(members);
  return best;
}

std::vector<Packing> packBatch(std::span<const Sequence *const> batch, const BatchLimits &limits,
                               size_t replicas) {
  std::vector<size_t> order(batch.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::sort(order, {}, [&](size_t example) {
    return std::pair(-std::ssize(batch[example]->ids), example);
  });
  const BatchLimits unlimited{SIZE_MAX, SIZE_MAX};
  Packing shards = *fillMicroBatches(batch, order, unlimited, replicas);
  std::vector<Packing> packings(replicas);
  for (size_t replica = 0; replica < replicas; ++replica)
    packings[replica] = packShard(batch, shards[replica], limits);
  return packings;
}

} // namespace kiln
