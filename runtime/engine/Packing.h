// Cuts a batch into micro-batches, and shares them among the replicas.
#pragma once

#include "runtime/engine/Sequence.h"

#include <span>

namespace kiln {

/// The indices of each micro-batch's sequences, in rising order.
using Packing = std::vector<std::vector<size_t>>;

/// Gives each replica about as many tokens. Its micro-batches are few, since each reads every
/// weight and adds to every gradient, and even, since a small one keeps the cores less busy.
/// Depends on the lengths and the limits alone. Each sequence must fit a call by itself.
std::vector<Packing> packBatch(std::span<const Sequence *const> batch, const BatchLimits &limits,
                               size_t replicas);

} // namespace kiln
