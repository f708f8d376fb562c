// Measures relative errors, and derives their tolerances from the precisions that a program uses.
#include "tools/verify/Comparison.h"

#include "runtime/mesh/FullTensors.h"
#include "runtime/pef/Provenance.h"
#include "runtime/tasks/Task.h"
#include "runtime/train/Step.h"
#include "runtime/train/TwoPassStep.h"

#include <cmath>
#include <map>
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
  Objective objective{.batchLoss = computeProbeLoss};
  double testedScale = Stepper(tested, objective).differentiate(examples, seed).scale;
  Stepper(reference, objective).differentiate(examples, seed);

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

/// Each launch rounds its operands to the narrowest precision in use, and each term of its longest
/// reduction to fp32. Independent rounding errors add in quadrature. The margin allows for a model
/// that amplifies them.
double roundingTolerance(const pef::ProgramT &program, size_t launches) {
  constexpr double margin = 4;
  constexpr double fp32Rounding = 0x1p-24;
  std::set<std::string> used = precisionsIn(*program.provenance);
  bool approximatesGelu = false;
  for (const auto &module : program.provenance->modules) {
    if (Json residual = recordedValue(module->settings, "residual"); residual.is_string())
      used.insert(residual.get<std::string>());
    approximatesGelu |= recordedValue(module->settings, "approximate_gelu") == true;
  }
  // The tanh form of GELU is within 2⁻¹¹ of the exact one. So is half a step of int16, relative to
  // the typical element of a row of up to 2,048.
  bool hasElevenBits =
      used.contains("fp16") || used.contains("tf32") || used.contains("int16") || approximatesGelu;
  // For int8, this is half a quantization step over a range of about eight standard deviations.
  double operand = used.contains("int8")   ? 0x1p-6
                   : used.contains("bf16") ? 0x1p-8
                   : hasElevenBits         ? 0x1p-11
                                           : fp32Rounding;
  int64_t longestReduction = program.model->max_seq_length;
  for (const auto &parameter : program.parameters)
    if (!parameter->shape.empty())
      longestReduction = std::max(longestReduction, parameter->shape.back());
  return margin * (operand + fp32Rounding * std::sqrt(longestReduction)) * std::sqrt(launches);
}

double gradientTolerance(const pef::ProgramT &program) {
  size_t entry = pef::requireEntry(program, pef::EntryRole::Accumulate);
  return roundingTolerance(program, program.entry_points[entry]->launches.size());
}

std::string describeError(double error, double tolerance) {
  return fmt::format("a relative error of {:.1e} (tolerance {:.1e})", error, tolerance);
}

/// The largest per-sequence RMS error, divided by the RMS of the whole reference output. Infinite
/// if any value is not finite.
static double relativeError(const ModuleOutput &actual, const ModuleOutput &reference) {
  double worst = 0;
  double squares = 0;
  size_t count = 0;
  for (size_t s = 0; s < reference.sequences.size(); ++s) {
    const std::vector<float> &expected = reference.sequences[s];
    double errors = 0;
    for (size_t i = 0; i < expected.size(); ++i) {
      double error = static_cast<double>(actual.sequences[s][i]) - expected[i];
      errors += error * error;
      squares += static_cast<double>(expected[i]) * expected[i];
    }
    if (!std::isfinite(errors))
      return INFINITY;
    worst = std::max(worst, errors / expected.size());
    count += expected.size();
  }
  return worst == 0 ? 0 : std::sqrt(worst / (squares / count));
}

static bool isFinite(const ModuleOutput &output) {
  return std::ranges::all_of(output.sequences, [](const std::vector<float> &values) {
    return std::ranges::all_of(values, [](float value) { return std::isfinite(value); });
  });
}

std::vector<OutputDifference> compareOutputs(DeviceMesh &tested, DeviceMesh &reference,
                                             std::span<const ProbeBatch> batches) {
  std::map<size_t, OutputDifference> byOrder;
  for (const ProbeBatch &batch : batches) {
    std::vector<ModuleOutput> outputs;
    traceForward(tested, batch, [&](ModuleOutput output) { outputs.push_back(std::move(output)); });
    traceForward(reference, batch, [&](const ModuleOutput &expected) {
      auto actual = std::ranges::find(outputs, expected.name, &ModuleOutput::name);
      if (actual == outputs.end() || actual->shape != expected.shape)
        return;
      // An imported model may be undefined on random inputs, as BART's classifier is without an end
      // token.
      if (reference.program().model->signature && !isFinite(expected))
        return;
      OutputDifference &difference = byOrder[actual - outputs.begin()];
      difference = {actual->name, actual->launches,
                    std::max(difference.error, relativeError(*actual, expected))};
    });
  }
  std::vector<OutputDifference> differences;
  differences.reserve(byOrder.size());
  for (const auto &entry : byOrder)
    differences.push_back(entry.second);
  return differences;
}

std::optional<std::string> findMismatch(DeviceMesh &tested, DeviceMesh &reference, uint64_t seed) {
  const pef::ProgramT &program = tested.program();
  std::vector<ProbeBatch> batches = probeBatches(program, reference.program(), seed);
  for (const auto &[name, launches, error] : compareOutputs(tested, reference, batches))
    if (double tolerance = roundingTolerance(program, launches); error > tolerance)
      return fmt::format("{}, with {}", name, describeError(error, tolerance));
  if (!pef::isTraining(program))
    return std::nullopt;
  std::vector<GradientDifference> differences = compareGradients(tested, reference, batches, seed);
  Stepper(tested).discardGradients();
  Stepper(reference).discardGradients();
  for (const auto &[module, error] : differences)
    if (double tolerance = gradientTolerance(program); error > tolerance)
      return fmt::format("the gradients of {}, with {}", module, describeError(error, tolerance));
  return std::nullopt;
}

} // namespace kiln
