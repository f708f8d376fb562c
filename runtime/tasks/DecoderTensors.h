// `kiln run --input_tensors` for a model with an encoder and a decoder.
#pragma once

#include "runtime/tasks/RunOptions.h"

namespace kiln {

class LoadedModel;
class SafetensorsFile;

/// Writes `encoder_last_hidden_state` and, given `decoder_input_ids`, `logits`.
void runDecoderTensors(const SafetensorsFile &inputs, LoadedModel &model,
                       const RunOptions &options);

} // namespace kiln
