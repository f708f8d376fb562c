// Measures relative errors, and derives their tolerances from the precisions that a program uses.
#include "tools/verify/Comparison.h"

#include "runtime/pef/Provenance.h"
#include "runtime/train/Step.h"
#include "tools/verify/GradientCheck.h"

#include <cmath>
#include <map>

namespace kiln {

/// Each launch rounds its operands to the narrowest precision in use, and each term of its longest
/// reduction to fp32. Independent rounding errors add in quadrature. The margin allows for a model
/// that amplifies them.
double roundingTolerance(const pef::ProgramT &program, size_t launches) {
  constexpr double margin = 4;
  constexpr double fp32Rounding = 0x1p-24;
  std::set<std::string> used = precisionsIn(*program.provenance);
  bool hasElevenBits = used.contains("fp16") || used.contains("tf32");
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
