// The changes that `kiln tune` may try, less those that the cost model rules out.
#pragma once

#include "tools/profile/Advice.h"

namespace kiln {

/// The profile's advice that keeps results, and the allowed precisions, the most promising first.
std::vector<Advice> advisedMoves(const Findings &findings, std::span<const std::string> precisions);

/// Changes whose gain lies in the caches, which the model does not follow.
std::vector<Advice> speculativeMoves(const Findings &findings);

/// The patterns of linear layers whose weights have one shape. Giving them one tile keeps query,
/// key and value fusable.
using TileGroup = std::vector<std::string>;

/// Those whose matmuls are far enough from the peak, and long enough, for a tile to matter.
std::vector<TileGroup> tileGroups(const Findings &findings);

/// The tiles that fit this CPU's second-level cache, those with the least traffic first.
std::vector<OrderedJson> candidateTiles();

Advice tileMove(std::span<const TileGroup> groups, const OrderedJson &tile);

/// The time of the group's matmuls.
double secondsInGroup(std::span<const Booking> bookings, const TileGroup &group);

} // namespace kiln
