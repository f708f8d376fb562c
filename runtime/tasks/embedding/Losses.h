// The losses of sentence-transformers, with its default settings. They run on the host between the
// forward and the backward passes, because their batch may be far larger than a call.
#pragma once

#include "runtime/engine/Examples.h"

namespace kiln {

/// With `matryoshkaDims`, the loss is summed over those leading parts of the embeddings. A score or
/// a teacher's vector is the example's `targets`.
BatchLossFunction makeEmbedderLoss(pef::BatchLoss loss, std::vector<uint32_t> matryoshkaDims);

/// A cross-encoder's MultipleNegativesRankingLoss. An example's first sequence is its positive
/// pair, and its companions are the negative ones.
double computeRerankerLoss(std::span<const Example> batch, std::span<const float> logits,
                           std::span<float> gradients, ThreadPool &pool);

} // namespace kiln
