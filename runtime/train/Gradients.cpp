// The gradients go to the file straight from the device's memory.
#include "runtime/train/Gradients.h"

#include "runtime/tasks/LoadedModel.h"
#include "runtime/tasks/PaddedBatch.h"
#include "runtime/tasks/TensorRun.h"
#include "runtime/train/ModelFiles.h"
#include "runtime/train/Step.h"

namespace kiln {

void writeGradients(const SafetensorsFile &inputs, LoadedModel &model, const RunOptions &options) {
  std::vector<Example> batch = readLabelledTensors(inputs, options.inputTensors.string(), model);
  auto loss = static_cast<float>(
      Stepper(model.device(), model.stream()).differentiate(batch, options.seed));
  std::vector<Tensor> tensors =
      parameterTensors(model.device(), &pef::ParameterT::gradient, "grad.");
  tensors.push_back({"loss", DataType::F32, {}, std::as_bytes(std::span(&loss, 1))});
  runTensors(inputs, findTask(model.program().model->task), model, options, tensors);
}

} // namespace kiln
