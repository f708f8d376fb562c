// Cuts a global batch into micro-batches.
#pragma once

#include "runtime/tasks/Examples.h"

namespace kiln {

/// The indices of each micro-batch's examples, in rising order.
using Packing = std::vector<std::vector<size_t>>;

/// Few micro-batches, since each reads every weight and adds to every gradient, and even ones,
/// since a small one keeps the cores less busy. Depends on the lengths and the limits alone. Each
/// example must fit a call by itself.
Packing packBatch(std::span<const Example> batch, const BatchLimits &limits);

} // namespace kiln
