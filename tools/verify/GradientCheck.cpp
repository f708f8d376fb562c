// Some gradients, such as a key's bias, are zero but for rounding. So an error is measured against
// the largest gradient of its module, whose terms have the same size.
#include "tools/verify/GradientCheck.h"

#include "runtime/mesh/FullTensors.h"
#include "runtime/tasks/Task.h"
#include "runtime/train/Step.h"

#include <cmath>
#include <random>

namespace kiln {

static std::vector<Example> labelProbes(const pef::ModelT &model,
                                        std::span<const ProbeBatch> batches, uint64_t seed) {
  std::mt19937_64 random(seed);
  auto randomBelow = [&](uint64_t limit) { return static_cast<int32_t>(random() % limit); };
  LabelKind kind = model.label_kind;
  uint32_t classes = pef::classCountOf(model);
  std::vector<Example> examples;
  for (const ProbeBatch &batch : batches)
    for (const Sequence &sequence : batch) {
      Example &example = examples.emplace_back(Example{sequence});
      size_t length = sequence.ids.size();
      if (kind == LabelKind::Span)
        example.labels = {randomBelow(length), randomBelow(length)};
      if (kind == LabelKind::Class)
        example.labels = {randomBelow(classes)};
      while (kind == LabelKind::Token && example.labels.size() < length)
        example.labels.push_back(randomBelow(2) ? randomBelow(classes) : ignoredLabel);
      while (kind == LabelKind::Targets && example.targets.size() < classes)
        example.targets.push_back(static_cast<float>(randomBelow(2)));
    }
  return examples;
}

static std::vector<float> readGradient(DeviceMesh &mesh, const pef::ParameterT &parameter) {
  std::vector<float> all;
  readFullTensor(mesh, parameter, &pef::ParameterT::gradient, [&](std::span<float> piece) {
    all.insert(all.end(), piece.begin(), piece.end());
  });
  return all;
}

std::vector<GradientDifference> compareGradients(DeviceMesh &tested, DeviceMesh &reference,
                                                 std::span<const ProbeBatch> batches,
                                                 uint64_t seed) {
  std::vector<Example> examples = labelProbes(*tested.program().model, batches, seed);
  double testedScale = Stepper(tested).differentiate(examples, seed).scale;
  Stepper(reference).differentiate(examples, seed);

  // The largest mean squared error and mean squared gradient among a module's parameters. Some
  // gradients, such as that of the key bias, are zero except for rounding. An error is therefore
  // measured against the module's largest gradient, whose terms have the same magnitude.
  struct Squares {
    std::string module;
    double error = 0, size = 0;
  };
  std::vector<Squares> modules;
  for (const auto &parameter : tested.program().parameters) {
    const pef::ParameterT *referenceParameter =
        pef::findNamed(reference.program().parameters, parameter->name);
    if (parameter->gradient < 0 || !referenceParameter || referenceParameter->gradient < 0 ||
        referenceParameter->shape != parameter->shape)
      continue;
    std::vector<float> actual = readGradient(tested, *parameter);
    std::vector<float> expected = readGradient(reference, *referenceParameter);
    double error = 0, size = 0;
    for (size_t i = 0; i < expected.size(); ++i) {
      error += std::pow(actual[i] / testedScale - expected[i], 2);
      size += double{expected[i]} * expected[i];
    }
    std::string path = parameter->name.substr(0, parameter->name.rfind('.'));
    auto found = std::ranges::find(modules, path, &Squares::module);
    Squares &squares = found != modules.end() ? *found : modules.emplace_back(Squares{path});
    squares.error =
        std::isfinite(error) ? std::max(squares.error, error / expected.size()) : INFINITY;
    squares.size = std::max(squares.size, size / expected.size());
  }

  std::vector<GradientDifference> differences;
  differences.reserve(modules.size());
  for (const auto &[module, error, size] : modules)
    differences.push_back(
        {module, error == 0 || std::isinf(error) ? error : std::sqrt(error / size)});
  std::ranges::reverse(differences);
  return differences;
}

} // namespace kiln
