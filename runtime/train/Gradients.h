// `kiln run --input_tensors` with labels, on a training artifact.
#pragma once

#include "runtime/tasks/RunOptions.h"

namespace kiln {

class TaskModel;
class SafetensorsFile;

/// Writes the logits, `loss` and `grad.<name>` to --output_tensors, and updates nothing. The
/// model's gradients must be zero.
void writeGradients(const SafetensorsFile &inputs, TaskModel &model, const RunOptions &options);

} // namespace kiln
