// `kiln run --input_tensors`: padded tensors in and out, as the model's `forward` has them.
#pragma once

#include "runtime/tasks/Task.h"

namespace kiln {

class SafetensorsFile;

void runTensors(const SafetensorsFile &inputs, const TaskKind &task, LoadedModel &model,
                const RunOptions &options);

} // namespace kiln
