// The sample is a padded batch, and its outputs are those of each sequence alone.
#include "compiler/exporter/SampleCheck.h"

#include "runtime/engine/LoadedModel.h"
#include "runtime/engine/TensorRun.h"
#include "runtime/io/checkpoint/Safetensors.h"
#include "runtime/pef/Artifact.h"

#include <cmath>

namespace kiln {

static constexpr const char *sampleName = "the exporter's sample";

/// The norm of the difference, divided by that of `expected`.
static double measureError(std::span<const float> found, std::span<const float> expected) {
  double errors = 0, squares = 0;
  for (size_t i = 0; i < expected.size(); ++i) {
    errors += std::pow(double{found[i]} - expected[i], 2);
    squares += std::pow(double{expected[i]}, 2);
  }
  return std::sqrt(errors / (squares > 0 ? squares : 1));
}

/// Runs each sequence without its padding, which a model that depends on padding would refuse.
static std::vector<FloatTensor> computeEachAlone(const TensorSet &inputs, const Tensor &mask,
                                                 LoadedModel &model) {
  std::vector<FloatTensor> results;
  int64_t rows = mask.shape.at(0), columns = mask.shape.at(1);
  std::vector<int32_t> isReal = mask.toVector<int32_t>();
  for (int64_t row = 0; row < rows; ++row) {
    int64_t length = std::ranges::count(std::span(isReal).subspan(row * columns, columns), 1);
    std::vector<Tensor> own = inputs.tensors();
    for (Tensor &tensor : own) {
      size_t size = bytesOf(tensor.type);
      tensor.shape = {1, length};
      tensor.bytes = tensor.bytes.subspan(row * columns * size, length * size);
    }
    std::vector<FloatTensor> outputs = computeTensors(TensorSet(own), sampleName, model);
    results.resize(outputs.size());
    for (size_t i = 0; i < outputs.size(); ++i) {
      auto &[name, shape, elements] = outputs[i];
      shape.front() = rows;
      if (!model.plainForward().isPooled())
        shape[1] = columns;
      elements.resize(*pef::elementCount(shape) / rows);
      elements.insert(elements.begin(), results[i].elements.begin(), results[i].elements.end());
      results[i] = std::move(outputs[i]);
    }
  }
  return results;
}

void checkOnSample(const Export &exported, const std::filesystem::path &artifactPath) {
  Artifact artifact(artifactPath);
  std::filesystem::remove(artifactPath);
  LoadOptions options{.artifact = artifactPath};
  LoadedModel model(artifact, options, /*withTokenizer=*/false);
  SafetensorsFile inputs(exported.pathOf("inputs.safetensors"), "sample");
  SafetensorsFile outputs(exported.pathOf("outputs.safetensors"), "sample");
  const Tensor *mask = inputs.find("attention_mask");
  std::vector<FloatTensor> results = mask && !model.description().signature->padding_reason.empty()
                                         ? computeEachAlone(inputs, *mask, model)
                                         : computeTensors(inputs, sampleName, model);

  for (const Tensor &expected : outputs.tensors()) {
    auto mismatch = [&](std::string_view difference) {
      return badInput("Kiln does not compute what PyTorch does for this {}, so it writes no "
                      "artifact: on a sample batch, `{}` {}",
                      exported.className, expected.name, difference);
    };
    auto found = std::ranges::find(results, expected.name, &FloatTensor::name);
    if (found == results.end())
      throw mismatch("is missing");
    if (found->shape != expected.shape)
      throw mismatch(fmt::format("has the shape {}, not {}", shapeText(found->shape),
                                 shapeText(expected.shape)));
    double error = measureError(found->elements, expected.toVector<float>());
    if (double allowed = exported.allowedErrors.at(expected.name); !(error <= allowed))
      throw mismatch(
          fmt::format("differs by {:.1e}, where rounding explains {:.1e}", error, allowed));
  }
}

} // namespace kiln
