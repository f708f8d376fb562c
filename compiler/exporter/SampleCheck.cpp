// The sample is a padded batch, and its outputs are those of each sequence alone.
#include "compiler/exporter/SampleCheck.h"

#include "runtime/engine/LoadedModel.h"
#include "runtime/engine/TensorRun.h"
#include "runtime/io/checkpoint/Safetensors.h"
#include "runtime/pef/Artifact.h"

#include <cmath>

namespace kiln {

/// The norm of the difference, divided by that of `expected`.
static double measureError(std::span<const float> found, std::span<const float> expected) {
  double errors = 0, squares = 0;
  for (size_t i = 0; i < expected.size(); ++i) {
    errors += std::pow(double{found[i]} - expected[i], 2);
    squares += std::pow(double{expected[i]}, 2);
  }
  return std::sqrt(errors / (squares > 0 ? squares : 1));
}

void checkOnSample(const Export &exported, const std::filesystem::path &artifactPath) {
  Artifact artifact(artifactPath);
  std::filesystem::remove(artifactPath);
  LoadOptions options{.artifact = artifactPath};
  LoadedModel model(artifact, options, /*withTokenizer=*/false);
  SafetensorsFile inputs(exported.pathOf("inputs.safetensors"), "sample");
  SafetensorsFile outputs(exported.pathOf("outputs.safetensors"), "sample");
  std::vector<FloatTensor> results = computeTensors(inputs, "the exporter's sample", model);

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
