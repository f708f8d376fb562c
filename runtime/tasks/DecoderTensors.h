// Padded tensors for a model with an encoder and a decoder.
#pragma once

#include "runtime/io/checkpoint/TensorSet.h"

namespace kiln {

class LoadedModel;

/// `encoder_last_hidden_state` and, given `decoder_input_ids`, `logits`.
std::vector<FloatTensor> computeDecoderTensors(const TensorSet &inputs, const std::string &source,
                                               LoadedModel &model);

} // namespace kiln
