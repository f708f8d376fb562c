// The gradients are streamed to the file in chunks.
#include "runtime/train/Gradients.h"

#include "runtime/engine/PaddedBatch.h"
#include "runtime/engine/TensorRun.h"
#include "runtime/io/checkpoint/Safetensors.h"
#include "runtime/tasks/TaskModel.h"
#include "runtime/train/ModelFiles.h"
#include "runtime/train/Step.h"

namespace kiln {

void writeGradients(const SafetensorsFile &inputs, TaskModel &model, const RunOptions &options) {
  std::vector<Example> batch = readLabelledTensors(inputs, options.inputTensors.string(), model);
  auto [loss, scale] = Stepper(model.mesh()).differentiate(batch, options.seed);
  constexpr ParameterRole role = &pef::ParameterT::gradient;
  ExtraTensors extra{describeParameters(model.program(), role, "grad.")};
  extra.headers.push_back({"loss", DataType::F32});
  extra.write = [&](SafetensorsWriter &file) {
    writeParameters(model.mesh(), role, file, [&](const pef::ParameterT &, std::span<float> chunk) {
      for (float &element : chunk)
        element /= static_cast<float>(scale);
    });
    auto rounded = static_cast<float>(loss);
    file.write(std::as_bytes(std::span(&rounded, 1)));
  };
  runTensors(inputs, model, {options.inputTensors, options.outputTensors}, extra);
}

} // namespace kiln
