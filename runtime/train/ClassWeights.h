// Resolves --class_weights.
#pragma once

#include "runtime/engine/Examples.h"

namespace kiln {

/// `given` is "balanced", a weight for each class in the order of `names`, or empty for none.
std::vector<float> resolveClassWeights(std::span<const std::string> given, const pef::ModelT &model,
                                       std::span<const std::string> names,
                                       const TrainingSet &examples);

} // namespace kiln
