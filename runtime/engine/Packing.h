// Splits a batch into micro-batches, and distributes them among the replicas.
#pragma once

#include "runtime/engine/Sequence.h"

#include <span>

namespace kiln {

/// The indices of each micro-batch's sequences, in ascending order.
using Packing = std::vector<std::vector<size_t>>;

/// Gives each replica about the same number of tokens. It makes few micro-batches, because each one
/// reads every weight and updates every gradient, and evenly sized ones, because a small one
/// underuses the cores. The result depends only on the lengths and the limits. Each sequence must
/// fit a call by itself.
std::vector<Packing> packBatch(std::span<const Sequence *const> batch, const BatchLimits &limits,
                               size_t replicas);

} // namespace kiln
