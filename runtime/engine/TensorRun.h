// Runs a model on padded tensors, with the inputs and outputs of its `forward` in PyTorch.
#pragma once

#include "runtime/io/checkpoint/Tensor.h"
#include "runtime/pef/Program.h"

#include <filesystem>
#include <functional>

namespace kiln {

class LoadedModel;
class SafetensorsWriter;

/// The outputs of the model's `forward`. `source` names the inputs in errors.
std::vector<FloatTensor> computeTensors(const TensorSet &inputs, const std::string &source,
                                        LoadedModel &model, bool showsProgress = false);

void warnOfIgnoredLabels(const TensorSet &inputs, std::string_view source,
                         const pef::ModelT &model);

/// Output tensors that are too large to hold in memory: their names, types and shapes, and a
/// function that writes their data.
struct ExtraTensors {
  std::vector<Tensor> headers;
  std::function<void(SafetensorsWriter &)> write;
};

struct TensorFiles {
  std::filesystem::path input, output;
};

/// `kiln run --input_tensors`. `more` are written with the logits.
void runTensors(const TensorSet &inputs, LoadedModel &model, const TensorFiles &files,
                const ExtraTensors &more = {});

} // namespace kiln
