// The steps of a compile, from the user's files to the artifact.
#include "compiler/pipeline/Compile.h"

#include "compiler/artifact/ArtifactWriter.h"
#include "compiler/pipeline/ExportedModule.h"
#include "compiler/pipeline/Lora.h"
#include "compiler/pipeline/PretrainedModel.h"
#include "compiler/pipeline/Requests.h"
#include "compiler/pipeline/Summary.h"
#include "runtime/base/Error.h"
#include "runtime/base/Files.h"
#include "runtime/base/OutputFile.h"
#include "runtime/device/Device.h"
#include "runtime/device/Shards.h"
#include "runtime/io/model/FrozenWeights.h"
#include "runtime/pef/CpuFeatures.h"
#include "runtime/pef/Format.h"
#include "runtime/tasks/Task.h"

#include <unistd.h>

namespace kiln {

static std::unique_ptr<Target> createTarget(const TargetSettings &settings) {
  std::string standIn;
  if (!settings.standInFile.empty())
    standIn = readFile(settings.standInFile, "microkernel model", 1 << 24);
  auto create = settings.name.starts_with("cuda") ? createCudaTarget : createCpuTarget;
  return create(settings.name, std::move(standIn));
}

static std::unique_ptr<pef::SourcesT> describeSources(const CompileSettings &settings) {
  const SourceSettings &given = settings.sources;
  auto sources = std::make_unique<pef::SourcesT>();
  sources->checkpoint = given.modelNameOrPath.value_or("");
  sources->tokenizer = given.tokenizerName.value_or("");
  sources->revision = given.hub.revision;
  sources->subfolder = given.hub.subfolder;
  sources->config_overrides = given.configOverrides;
  sources->ignores_mismatched_sizes = given.ignoreMismatchedSizes;
  sources->pooling = settings.frontend.pooling.value_or("");
  sources->normalize = settings.frontend.normalize;
  sources->overrides_task = settings.frontend.taskName.has_value();
  sources->overrides_length = settings.frontend.maxSeqLength.has_value();
  sources->has_training_data =
      !settings.trainingData.file.empty() || !settings.trainingData.dataset.name.empty();
  return sources;
}

/// States what a run needs to know of the settings and the decisions.
static void describeRun(pef::ProgramT &program, const CompileSettings &settings,
                        const Decisions &decisions) {
  if (program.model->signature)
    program.required_features.emplace_back(pef::importedFeature);
  if (program.model->lora)
    program.required_features.emplace_back(pef::loraFeature);
  if (pef::takesLossGradient(program) || program.model->label_smoothing > 0)
    program.required_features.emplace_back(pef::lossPortsFeature);
  // Without any parameter, the plan does not show that it is for training.
  if (settings.exported.autograd && !pef::isTraining(program))
    program.required_features.emplace_back(pef::trainingFeature);
  program.sources = describeSources(settings);
  program.train_batch_size = settings.output.trainBatchSize;
  program.eval_batch_size = settings.output.evalBatchSize;
  program.memory_budget = decisions.program.memoryBudget.value.value_or(0);
  auto isFp16 = [](const OpDecisions &op) { return op.precision.value == Precision::Fp16; };
  if (pef::isTraining(program) && !settings.exported.autograd &&
      llvm::any_of(decisions.ops, isFp16))
    program.loss_scaling = pef::LossScaling::Dynamic;
}

/// If only the longest text has raised the token budget, shorter ones keep the usual size of call.
static int64_t getBatchTokens(const pef::ProgramT &program, const Decisions &decisions,
                              const Target &target, const Model &model) {
  const auto &budget = decisions.program.tokenBudget;
  int64_t usual = getUsualTokenBudget(decisions, model, target);
  bool isRaisedByLength = !budget.stated && budget.origin != batchOrigin && *budget.value > usual;
  return !program.model->signal && isRaisedByLength ? usual : 0;
}

static void recordFlags(pef::ProvenanceT &provenance, llvm::ArrayRef<GivenFlag> flags) {
  for (const GivenFlag &flag : flags) {
    pef::SettingT &setting = *provenance.flags.emplace_back(std::make_unique<pef::SettingT>());
    setting.key = flag.name;
    setting.value = flag.value;
  }
}

static std::span<const std::byte> asBytes(std::string_view text) {
  return std::as_bytes(std::span(text));
}

static void buildArtifact(const Model &model, const CompileSettings &settings,
                          const DecisionFiles &decisionFiles, bool printsSummary) {
  const OutputSettings &output = settings.output;
  std::unique_ptr<Target> target = createTarget(settings.target);

  Decisions requests = decisionFiles.resolve(model.getOutline());
  std::optional<pef::LoraT> lora = resolveAdapter(requests, model, settings.lora);
  checkRequests(requests, model, *target);
  growTokenBudget(requests, model, *target, output.trainBatchSize);
  fitMemoryBudget(requests, model, *target);

  Session session;
  if (output.dumpIr)
    session.dumpInto(*output.dumpIr);
  PlannedModel planned = planModel(session, model, *target, requests);
  const Decisions &decisions = planned.decisions;
  auto describe = [&](pef::ProgramT &program) {
    program.model = model.describe();
    if (lora)
      program.model->lora = std::make_unique<pef::LoraT>(*lora);
    describeRun(program, settings, decisions);
    program.batch_tokens = getBatchTokens(program, decisions, *target, model);
    program.provenance = recordProvenance(decisions);
    recordFlags(*program.provenance, output.givenFlags);
  };
  pef::ProgramT &program = planned.program;
  describe(program);
  ArtifactSegments segments{.files = model.collectFiles(program)};
  std::unique_ptr<ParameterSource> parameters =
      output.embedWeights ? model.openParameters(program) : nullptr;
  std::string image =
      target->generateCode(session, *planned.loops, program, decisions.program.optLevel.value);
  segments.code = asBytes(image);

  // The weights are converted by running the program's own `bind`. If this machine cannot execute
  // the target's code, `bind` is compiled a second time for the host, with the target's layouts.
  std::optional<PlannedModel> binding;
  std::optional<Device> device;
  if (parameters && !pef::isCuda(program) && missingFeatures(*program.target).empty()) {
    device.emplace(program, segments.code, /*threads=*/0);
  } else if (parameters) {
    std::unique_ptr<Target> host = createCpuTarget("host");
    binding = extractBinding(planned, *host);
    describe(binding->program);
    std::string hostImage = host->generateCode(session, *binding->loops, binding->program, 1);
    device.emplace(binding->program, asBytes(hostImage), /*threads=*/0);
  }
  if (lora && device)
    program.model->lora->frozen_checksum = hashFrozenWeights(program, *parameters, device->pool());
  std::optional<BoundShards> shards;
  if (device)
    segments.weights = shards.emplace(*device, *parameters).weights();

  uint64_t fileBytes = writeArtifact(output.path, program, segments);
  if (!printsSummary)
    return;
  adviseOnPrecision(*target, decisions, /*wasChosen=*/settings.decisions.precision.has_value());
  printSummary(output.path, fileBytes, program, model.getTokenizerFiles(), model.getPhase(),
               decisions);
}

/// Whether the model takes text, so that int8 can be tried on the built-in sentences.
static bool takesText(const Model &model) {
  if (model.getTokenizerFiles().empty())
    return false;
  InputKind input = findTask(model.describe()->task).input;
  return input == InputKind::Questions || holdsTexts(input);
}

/// Compiles one of calibration's trials beside the output, where there is room for an artifact.
static std::filesystem::path buildTrial(const Model &model, CompileSettings trial,
                                        Precision precision, std::string decisions) {
  trial.decisions = {.phase = Phase::Inference,
                     .precision = precision,
                     .precisionFlag = trial.decisions.precisionFlag,
                     .calibrated = std::move(decisions)};
  trial.target = {};
  trial.output.path += fmt::format(".trial-{}", ::getpid());
  trial.output.embedWeights = true;
  trial.output.dumpIr.reset();
  buildArtifact(model, trial, DecisionFiles(trial.decisions), /*printsSummary=*/false);
  return trial.output.path;
}

/// Compiles the artifact on which an imported model is compared with PyTorch.
static void buildForCheck(CompileSettings plain, const Model &model,
                          const std::filesystem::path &path) {
  plain.decisions = {.phase = Phase::Inference};
  plain.lora = {};
  plain.target = {};
  plain.output = {.path = path};
  buildArtifact(model, plain, DecisionFiles(plain.decisions), /*printsSummary=*/false);
}

/// Carries out --precision auto and --calibration_file, by amending the decisions' settings.
static void resolvePrecision(CompileSettings &settings, const Model &model, const Target &target) {
  bool hasFile = settings.calibration->file.has_value();
  bool suitsInt8 = settings.decisions.phase == Phase::Inference && target.isFasterInInt8();
  if (hasFile && !suitsInt8)
    throw badInput("--calibration_file is for --inference on a CPU that is faster in int8");

  Precision wider = target.getFastestFloat();
  std::optional<std::string> decisions;
  if (suitsInt8 && (hasFile || takesText(model)))
    decisions = calibrate(*settings.calibration, wider,
                          std::bind_front(buildTrial, std::cref(model), settings));
  if (suitsInt8 && !decisions)
    inform(fmt::format("int8 may be faster, but its accuracy cannot be checked without {}",
                       settings.sources.isGiven() ? "--calibration_file" : "a task"));
  settings.decisions.precision = decisions ? Precision::Int8 : wider;
  settings.decisions.calibrated = decisions.value_or("");
}

void compile(CompileSettings settings) {
  // Errors in the decision files and the target are reported before any slow work.
  std::optional<DecisionFiles> decisionFiles(settings.decisions);
  std::unique_ptr<Target> target = createTarget(settings.target);
  std::unique_ptr<Model> model =
      settings.sources.isGiven() ? openPretrainedModel(settings)
                                 : importModule(settings, decisionFiles->resolveProgram().unpad);
  model->check(std::bind_front(buildForCheck, settings));
  if (settings.calibration) {
    resolvePrecision(settings, *model, *target);
    decisionFiles.emplace(settings.decisions);
  }
  // A stream may be standard output, and has no directory for the calibration's decisions.
  std::filesystem::path path = settings.output.path;
  bool isFile = !isStream(path);
  buildArtifact(*model, settings, *decisionFiles, /*printsSummary=*/isFile || path == "/dev/null");
  if (settings.calibration && settings.calibration->file && isFile) {
    writeFile(path.replace_extension(".int8.json"), settings.decisions.calibrated);
    fmt::print("  int8    {} holds the calibration's decisions\n", path.string());
  }
}

} // namespace kiln
