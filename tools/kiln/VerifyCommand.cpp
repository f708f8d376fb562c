// `kiln verify`: runs an artifact and its reference on the same sequences, and finds the first
// module whose outputs or gradients differ by more than rounding explains.
#include "tools/kiln/VerifyCommand.h"

#include "runtime/io/model/CheckpointParameters.h"
#include "runtime/train/Step.h"
#include "tools/flags/CommandLine.h"
#include "tools/flags/CompileFlags.h"
#include "tools/kiln/Commands.h"
#include "tools/kiln/GradientCheck.h"
#include "tools/kiln/MeshCommand.h"
#include "tools/kiln/ModuleTrace.h"
#include "tools/kiln/RecordedSettings.h"
#include "tools/kiln/Reference.h"

#include <cmath>

namespace kiln {
namespace {

struct OutputDifference {
  std::string name;
  size_t launches = 0;
  double error = 0;
};

} // namespace

/// The relative error that rounding explains after `launches` launches. A launch rounds its
/// operands to the narrowest precision, and each term of its longest sum to fp32. Independent
/// roundings add as squares, and the margin covers a model's amplifying them.
static double roundingTolerance(const pef::ProgramT &program, size_t launches) {
  constexpr double margin = 4;
  constexpr double fp32Rounding = 0x1p-24;
  std::set<std::string> used = precisionsIn(*program.provenance);
  bool hasElevenBits = used.contains("fp16") || used.contains("tf32");
  // In int8, half a step of a range of about eight deviations.
  double operand = used.contains("int8")   ? 0x1p-6
                   : used.contains("bf16") ? 0x1p-8
                   : hasElevenBits         ? 0x1p-11
                                           : fp32Rounding;
  int64_t longestSum = program.model->max_seq_length;
  for (const auto &parameter : program.parameters)
    if (!parameter->shape.empty())
      longestSum = std::max(longestSum, parameter->shape.back());
  return margin * (operand + fp32Rounding * std::sqrt(longestSum)) * std::sqrt(launches);
}

static double gradientTolerance(const pef::ProgramT &program) {
  size_t entry = pef::requireEntry(program, pef::EntryRole::Accumulate);
  return roundingTolerance(program, program.entry_points[entry]->launches.size());
}

static std::string describeError(double error, double tolerance) {
  return fmt::format("a relative error of {:.1e}, where {:.1e} is allowed", error, tolerance);
}

/// The worst sequence's root-mean-square error, over the root mean square of the whole reference.
/// Infinite if a value is not finite.
static double relativeError(const ModuleOutput &actual, const ModuleOutput &reference) {
  double worst = 0;
  double squares = 0;
  size_t count = 0;
  for (size_t s = 0; s < reference.sequences.size(); ++s) {
    const std::vector<float> &wanted = reference.sequences[s];
    double errors = 0;
    for (size_t i = 0; i < wanted.size(); ++i) {
      double error = static_cast<double>(actual.sequences[s][i]) - wanted[i];
      errors += error * error;
      squares += static_cast<double>(wanted[i]) * wanted[i];
    }
    if (!std::isfinite(errors))
      return INFINITY;
    worst = std::max(worst, errors / wanted.size());
    count += wanted.size();
  }
  return worst == 0 ? 0 : std::sqrt(worst / (squares / count));
}

/// The outputs that both programs write, in the order in which `tested` writes them.
static std::vector<OutputDifference> compareOutputs(DeviceMesh &tested, DeviceMesh &reference,
                                                    std::span<const ProbeBatch> batches) {
  std::map<size_t, OutputDifference> byOrder;
  for (const ProbeBatch &batch : batches) {
    std::vector<ModuleOutput> outputs;
    traceForward(tested, batch, [&](ModuleOutput output) { outputs.push_back(std::move(output)); });
    traceForward(reference, batch, [&](const ModuleOutput &wanted) {
      auto actual = std::ranges::find(outputs, wanted.name, &ModuleOutput::name);
      if (actual == outputs.end() || actual->shape != wanted.shape)
        return;
      OutputDifference &difference = byOrder[actual - outputs.begin()];
      difference = {actual->name, actual->launches,
                    std::max(difference.error, relativeError(*actual, wanted))};
    });
  }
  std::vector<OutputDifference> differences;
  differences.reserve(byOrder.size());
  for (const auto &entry : byOrder)
    differences.push_back(entry.second);
  return differences;
}

std::optional<std::string> findDisagreement(DeviceMesh &tested, DeviceMesh &reference,
                                            uint64_t seed) {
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

/// An artifact without weights gets those that its reference was compiled with.
static void loadTestedWeights(DeviceMesh &mesh, const Artifact &artifact, const CommandLine &line) {
  if (artifact.hasWeights())
    return mesh.mapWeights();
  const pef::ProgramT &program = artifact.program();
  MatchOptions match;
  if (Json seed = recordedValue(program.provenance->flags, "seed"); seed.is_number_unsigned())
    match.seed = seed;
  match.ignoreMismatchedSizes =
      recordedValue(program.provenance->flags, "ignore_mismatched_sizes") == true;
  auto flag = [&](std::string_view name) { return givenOrRecorded(name, line, artifact); };
  if (flag("model_name_or_path").empty()) {
    RandomParameters parameters(match.seed);
    return mesh.bind(parameters);
  }
  HubFlags hub = hubFlagsFrom(line);
  hub.revision = flag("revision");
  hub.subfolder = flag("subfolder");
  hub.cacheDir = flag("cache_dir");
  ModelDirectory directory =
      ModelDirectory::open(flag("model_name_or_path"), HubOptions::fromEnvironment(hub));
  CheckpointParameters parameters(program, directory, match);
  mesh.bind(parameters);
}

/// Both programs get the same ids, which generated code does not check.
static void requireSameModel(const Artifact &artifact, const Artifact &reference) {
  const pef::ModelT &model = *artifact.program().model;
  const pef::ModelT &other = *reference.program().model;
  auto limits = [](const pef::ModelT &m) {
    return std::tie(m.architecture, m.vocabulary_size, m.token_types, m.max_seq_length);
  };
  auto sameSetting = [](const auto &a, const auto &b) {
    return a->key == b->key && a->value == b->value;
  };
  if (limits(model) != limits(other) ||
      !std::ranges::equal(model.config, other.config, sameSetting))
    throw badInput("'{}' has another config than the model in '{}'; give that model with "
                   "--model_name_or_path",
                   other.source, artifact.path().string());
}

/// Returns the report on gradients that agree.
static std::string verifyGradients(const Artifact &artifact, DeviceMesh &tested,
                                   DeviceMesh &reference, std::span<const ProbeBatch> batches,
                                   uint64_t seed) {
  std::vector<GradientDifference> differences = compareGradients(tested, reference, batches, seed);
  if (differences.empty())
    throw failure("'{}' has no gradient that the reference has too", artifact.path().string());
  double tolerance = gradientTolerance(artifact.program());
  for (const auto &[module, error] : differences)
    if (error > tolerance)
      throw failure("'{}' differs from the reference in its gradients, first at {}, with {}. Try "
                    "other decisions for that module and those after it",
                    artifact.path().string(), module, describeError(error, tolerance));
  auto worst = std::ranges::max_element(differences, {}, &GradientDifference::error);
  return fmt::format("it agrees in the gradients of all {} modules that it trains\n{}: {}\n",
                     differences.size(), worst->module, describeError(worst->error, tolerance));
}

static ExitStatus leadVerification(const CommandLine &line, World *world) {
  Artifact artifact(artifactPath(line));
  DeviceMesh tested(artifact, resourcesFrom(line), world);
  std::unique_ptr<Artifact> plain = compileReference(artifact, line);
  requireSameModel(artifact, *plain);
  loadTestedWeights(tested, artifact, line);
  DeviceMesh reference(*plain, resourcesFrom(line), /*world=*/nullptr);
  reference.mapWeights();

  uint64_t seed = line.get<uint64_t>("seed").value_or(42);
  std::vector<ProbeBatch> batches = probeBatches(artifact.program(), plain->program(), seed);
  std::vector<OutputDifference> differences = compareOutputs(tested, reference, batches);
  if (differences.empty())
    throw failure("'{}' has no output that the reference has too", artifact.path().string());

  auto measure = [&](const OutputDifference &difference) {
    return describeError(difference.error,
                         roundingTolerance(artifact.program(), difference.launches));
  };
  for (const OutputDifference &difference : differences)
    if (difference.error > roundingTolerance(artifact.program(), difference.launches))
      throw failure("'{}' differs from the reference, first at {}, with {}. If the checkpoint has "
                    "not changed since the compile, try other decisions for that module",
                    artifact.path().string(), difference.name, measure(difference));
  printResult(fmt::format("'{}' agrees with the reference in all {} outputs that both write\n"
                          "{}: {}\n",
                          artifact.path().string(), differences.size(), differences.back().name,
                          measure(differences.back())));
  if (pef::isTraining(artifact.program()))
    printResult(verifyGradients(artifact, tested, reference, batches, seed));
  return ExitStatus::Success;
}

ExitStatus verifyCommand(const CommandLine &line, std::span<const std::string> words) {
  return runAsRanks(artifactPath(line), line, words,
                    std::bind_front(leadVerification, std::cref(line)));
}

} // namespace kiln
