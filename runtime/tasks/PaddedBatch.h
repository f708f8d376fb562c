// Reads padded tensors, named as the model's `forward` in `transformers` has them.
#pragma once

#include "runtime/tasks/Examples.h"

namespace kiln {

class LoadedModel;
class SafetensorsFile;

/// Whether the file has `labels`, `start_positions` or `end_positions`.
bool holdsLabels(const SafetensorsFile &file);

/// A checked example for each row that has a token, labelled as the model's task asks. `source`
/// names the file in errors.
std::vector<Example> readLabelledTensors(const SafetensorsFile &file, const std::string &source,
                                         const LoadedModel &model);

} // namespace kiln
