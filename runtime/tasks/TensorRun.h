// `kiln run --input_tensors`: padded tensors in and out, as the model's `forward` has them.
#pragma once

#include "runtime/checkpoint/Tensor.h"
#include "runtime/tasks/Task.h"

namespace kiln {

class SafetensorsFile;
class SafetensorsWriter;

/// Tensors that are too large to hold: their names, types and shapes, and what writes their data.
struct FurtherTensors {
  std::vector<Tensor> headers;
  std::function<void(SafetensorsWriter &)> write;
};

/// `more` are written with the logits.
void runTensors(const SafetensorsFile &inputs, const TaskKind &task, LoadedModel &model,
                const RunOptions &options, const FurtherTensors &more = {});

} // namespace kiln
