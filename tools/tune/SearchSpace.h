// The search space of `kiln tune`: the candidate changes that the cost model does not rule out.
#pragma once

#include "tools/profile/Advice.h"

namespace kiln {

/// The profiler's advice that does not change results, plus the allowed precisions, in order of
/// decreasing predicted saving.
std::vector<Advice> advisedChanges(const ProfileResult &result,
                                   std::span<const std::string> precisions);

/// Changes that might improve cache use, which the cost model does not capture.
std::vector<Advice> speculativeChanges(const ProfileResult &result);

/// The module patterns of all linear layers with the same weight shape. They get the same cache
/// block sizes, so that the query, key and value projections can still be fused.
using ShapeGroup = std::vector<std::string>;

/// The groups whose matmuls lose enough time against the roofline for cache blocking to matter.
std::vector<ShapeGroup> shapeGroupsToTune(const ProfileResult &result);

/// The values of the `tile` decision that fit this CPU's L2 cache, in order of increasing memory
/// traffic.
std::vector<OrderedJson> candidateBlockSizes();

Advice blockSizeChange(std::span<const ShapeGroup> groups, const OrderedJson &blockSizes);

/// The total time of the group's matmuls.
double secondsInGroup(std::span<const Attribution> attributions, const ShapeGroup &group);

} // namespace kiln
