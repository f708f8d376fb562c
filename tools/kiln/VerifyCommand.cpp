// `kiln verify`: runs an artifact and an unoptimized reference build on the same inputs, and
// reports the first module whose outputs or gradients differ by more than rounding error.
#include "runtime/base/Error.h"
#include "runtime/base/Files.h"
#include "runtime/base/Interrupts.h"
#include "runtime/base/OutputFile.h"
#include "runtime/engine/LoadedModel.h"
#include "runtime/io/model/CheckpointParameters.h"
#include "runtime/io/model/SignatureDescription.h"
#include "runtime/pef/Artifact.h"
#include "runtime/pef/Provenance.h"
#include "tools/flags/CommandLine.h"
#include "tools/flags/CompileFlags.h"
#include "tools/flags/CompilerProcess.h"
#include "tools/kiln/Commands.h"
#include "tools/kiln/MeshCommand.h"
#include "tools/verify/Comparison.h"

namespace kiln {

/// Returns the flag's value from `line`, or else the value recorded at compile time, or else "".
static std::string givenOrRecorded(std::string_view flag, const CommandLine &line,
                                   const Artifact &artifact) {
  const Json *given = line.find(flag);
  Json value = given ? *given : recordedValue(artifact.program().provenance->flags, flag);
  return value.is_null() || value.is_array() ? "" : toArguments(value).front();
}

/// The reference's unfused attention takes the square of its length in time and memory, so a long
/// text model is checked at a length that just needs two blocks of keys. The masks of a dropout on
/// attention's weights depend on the length, so a model that trains with one keeps its own.
static uint32_t getReferenceLength(const pef::ModelT &model) {
  constexpr uint32_t longestChecked = 1100;
  auto dropsWeights = [](const auto &setting) {
    return setting->key.starts_with("attention") &&
           setting->key.find("dropout") != std::string::npos &&
           Json::parse(setting->value, nullptr, /*allow_exceptions=*/false) != 0;
  };
  return model.signal || std::ranges::any_of(model.config, dropsWeights)
             ? model.max_seq_length
             : std::min(model.max_seq_length, longestChecked);
}

static std::vector<std::string> referenceFlags(const Artifact &artifact, const CommandLine &line) {
  std::vector<std::string> flags = hubAccessWords(line);
  flags.emplace_back("-O0");
  // The weights were initialized from the compile's seed. The --seed of `verify` only generates the
  // test inputs.
  if (Json seed = recordedValue(artifact.program().provenance->flags, "seed"); !seed.is_null())
    flags.push_back("--seed=" + seed.dump());
  for (std::string_view name :
       {"inference", "model_name_or_path", "config_name", "config_overrides", "tokenizer_name",
        "revision", "subfolder", "cache_dir", "max_seq_length", "ignore_mismatched_sizes",
        "pooling", "normalize", "target", "exported_program", "loss", "label_smoothing_factor"})
    if (std::string value = givenOrRecorded(name, line, artifact); !value.empty())
      flags.push_back(fmt::format("--{}={}", name, value));

  // An artifact's own record never lets code run.
  if (line.isOn("trust_remote_code"))
    flags.emplace_back("--trust_remote_code");

  // The task and labels come from the artifact, because the data file that defined them may no
  // longer exist.
  const pef::ModelT &model = *artifact.program().model;
  if (!model.task.empty())
    flags.push_back("--task_name=" + model.task);
  if (uint32_t length = getReferenceLength(model); length < model.max_seq_length)
    flags.push_back(fmt::format("--max_seq_length={}", length));
  if (!model.labels.empty())
    flags.push_back(fmt::format("--num_labels={}", model.labels.size()));
  if (!model.problem_type.empty())
    flags.push_back(fmt::format("--config_overrides={},problem_type={}",
                                givenOrRecorded("config_overrides", line, artifact),
                                model.problem_type));
  return flags;
}

/// The decisions that say which modules are adapted and which are trained whole.
static Json describeAdapterAsDecisions(const pef::ProgramT &program) {
  Json rules = Json::array();
  for (const auto &module : program.provenance->modules) {
    if (Json lora = recordedValue(module->settings, "lora"); lora.is_object())
      rules.push_back({{"match", module->path}, {"op", module->op}, {"lora", lora}});
    if (recordedValue(module->settings, "freeze") == false)
      rules.push_back({{"match", module->path}, {"op", module->op}, {"freeze", false}});
  }
  return {{"version", 1}, {"rules", rules}};
}

/// Compiles the reference: the artifact's model at -O0 in fp32, with no decision files and only the
/// flags that define the model. `line` may give a new location for the checkpoint. The returned
/// artifact is memory-mapped, and its file has already been deleted.
static std::unique_ptr<Artifact> compileReference(const Artifact &artifact,
                                                  const CommandLine &line) {
  inform("compiling the reference, at -O0 in fp32");
  // An interrupt must not leave a copy of the weights behind.
  InterruptDelay delay;
  TemporaryDirectory directory("kiln-verify");
  std::string path = directory.path + "/reference.pef";
  std::vector<std::string> flags = referenceFlags(artifact, line);
  if (artifact.program().model->lora) {
    writeFile(directory.path + "/lora.json", describeAdapterAsDecisions(artifact.program()).dump());
    flags.push_back("--decisions=" + directory.path + "/lora.json");
  }
  flags.insert(flags.end(), {"-o", path});
  auto status = static_cast<ExitStatus>(callCompiler(flags));
  if (status == ExitStatus::Interrupted)
    throw Error(status, "interrupted");
  if (status == ExitStatus::BadInput)
    throw badInput("cannot compile the reference. If the checkpoint has moved, give its new "
                   "location with --model_name_or_path, or that of a .pt2 file with "
                   "--exported_program");
  if (status != ExitStatus::Success)
    throw failure("cannot compile the reference");
  return std::make_unique<Artifact>(path);
}

/// An artifact compiled without weights loads the same weights as the reference.
static void loadTestedWeights(DeviceMesh &mesh, const Artifact &artifact, const CommandLine &line) {
  if (artifact.hasWeights())
    return mesh.mapWeights();
  const pef::ProgramT &program = artifact.program();
  if (program.model->signature)
    throw badInput("'{}' holds no weights, and a model that was imported from PyTorch cannot bind "
                   "a checkpoint; compile it without --no_weights",
                   artifact.path().string());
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

/// Both programs get the same token ids, and generated code does not bounds-check them.
static void requireSameModel(const Artifact &artifact, const Artifact &reference) {
  const pef::ModelT &model = *artifact.program().model;
  const pef::ModelT &other = *reference.program().model;
  auto limits = [](const pef::ModelT &m) {
    Json inputs = pef::isBareModule(m) ? describeSignature(*m.signature)["inputs"] : Json();
    return std::tuple(inputs, m.architecture, m.vocabulary_size, m.token_types,
                      getReferenceLength(m));
  };
  auto sameSetting = [](const auto &a, const auto &b) {
    return a->key == b->key && a->value == b->value;
  };
  if (limits(model) != limits(other) ||
      !std::ranges::equal(model.config, other.config, sameSetting))
    throw badInput(
        "'{}' has a different config from the model in '{}'; give the original model with "
        "--model_name_or_path",
        other.source, artifact.path().string());
}

/// Throws if the gradients differ, and otherwise returns the report.
static std::string verifyGradients(const Artifact &artifact, DeviceMesh &tested,
                                   DeviceMesh &reference, std::span<const ProbeBatch> batches,
                                   uint64_t seed) {
  std::vector<GradientDifference> differences = compareGradients(tested, reference, batches, seed);
  if (differences.empty())
    throw failure("'{}' has no gradients in common with the reference", artifact.path().string());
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

static ExitStatus verifyOnRankZero(const CommandLine &line, World *world) {
  Artifact artifact(artifactPath(line));
  requireRunnable(artifact);
  DeviceMesh tested(artifact, resourcesFrom(line), world);
  std::unique_ptr<Artifact> referenceArtifact = compileReference(artifact, line);
  requireSameModel(artifact, *referenceArtifact);
  loadTestedWeights(tested, artifact, line);
  DeviceMesh reference(*referenceArtifact, resourcesFrom(line), /*world=*/nullptr);
  reference.mapWeights();

  uint64_t seed = line.get<uint64_t>("seed").value_or(42);
  std::vector<ProbeBatch> batches =
      probeBatches(artifact.program(), referenceArtifact->program(), seed);
  std::vector<OutputDifference> differences = compareOutputs(tested, reference, batches);
  if (differences.empty())
    throw failure("'{}' has no outputs in common with the reference", artifact.path().string());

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

ExitStatus verifyCommand(const CommandLine &line, std::span<const std::string> args) {
  return runAsRanks(artifactPath(line), line, args,
                    std::bind_front(verifyOnRankZero, std::cref(line)));
}

} // namespace kiln
