// `kiln run --input_tensors`: padded tensors in and out, as the model's `forward` has them.
#pragma once

#include "runtime/checkpoint/Tensor.h"
#include "runtime/tasks/Task.h"

namespace kiln {

class SafetensorsFile;

/// `more` are written with the logits.
void runTensors(const SafetensorsFile &inputs, const TaskKind &task, LoadedModel &model,
                const RunOptions &options, std::span<const Tensor> more = {});

} // namespace kiln
