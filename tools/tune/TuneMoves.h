// The changes that `kiln tune` may try, less those that the cost model rules out.
#pragma once

#include "tools/profile/Advice.h"

namespace kiln {

/// The profile's advice that keeps results, and the allowed precisions, the most promising first.
std::vector<Advice> advisedChanges(const ProfileResult &result,
                                   std::span<const std::string> precisions);

/// Changes whose gain lies in the caches, which the model does not follow.
std::vector<Advice> speculativeChanges(const ProfileResult &result);

/// The patterns of linear layers whose weights have one shape. Giving them one tile keeps query,
/// key and value fusable.
using ShapeGroup = std::vector<std::string>;

/// Those whose matmuls are far enough from the peak, and long enough, for a tile to matter.
std::vector<ShapeGroup> shapeGroupsToTune(const ProfileResult &result);

/// The tiles that fit this CPU's second-level cache, those with the least traffic first.
std::vector<OrderedJson> candidateBlockSizes();

Advice blockSizeChange(std::span<const ShapeGroup> groups, const OrderedJson &blockSizes);

/// The time of the group's matmuls.
double secondsInGroup(std::span<const Attribution> attributions, const ShapeGroup &group);

} // namespace kiln
