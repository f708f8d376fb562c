// The steps of a compile, from the user's files to the artifact.
#include "compiler/pipeline/Compile.h"

#include "compiler/artifact/ArtifactWriter.h"
#include "compiler/pipeline/Requests.h"
#include "compiler/pipeline/Summary.h"
#include "runtime/base/Error.h"
#include "runtime/base/Files.h"
#include "runtime/base/OutputFile.h"
#include "runtime/device/Device.h"
#include "runtime/device/Shards.h"
#include "runtime/io/model/ProcessorFiles.h"
#include "runtime/pef/CpuFeatures.h"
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

Model defineModel(const Sources &sources, const CompileSettings &settings) {
  FrontendSettings frontend = settings.frontend;
  const TrainingDataSettings &data = settings.trainingData;
  Backbone backbone = settings.defineBackbone(sources.readConfig(frontend.phase));
  if (!frontend.taskName && isPretrainedOnly(backbone))
    frontend.taskName = findTaskInData(data);
  const CompiledTask &task = frontend.taskName ? getNamedTask(*frontend.taskName, backbone.encoder)
                                               : getSavedTask(backbone);
  frontend.labels = chooseLabels(task.labelUnit, backbone.config, frontend.phase, data);

  Model model(std::move(backbone), task, sources.getTokenizerFiles(), frontend);
  if (data.numLabels && task.labelUnit == LabelUnit::None)
    refuseFlagOfOtherTask("--num_labels", "classification", task);
  return model;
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
  program.sources = describeSources(settings);
  program.train_batch_size = settings.output.trainBatchSize;
  program.eval_batch_size = settings.output.evalBatchSize;
  program.memory_budget = decisions.program.memoryBudget.value.value_or(0);
  auto isFp16 = [](const OpDecisions &op) { return op.precision.value == Precision::Fp16; };
  if (pef::isTraining(program) && llvm::any_of(decisions.ops, isFp16))
    program.loss_scaling = pef::LossScaling::Dynamic;
}

/// If only the longest text has raised the token budget, shorter ones keep the usual size of call.
static int64_t getBatchTokens(const pef::ProgramT &program, const Decisions &decisions,
                              const Target &target, Phase phase) {
  const auto &budget = decisions.program.tokenBudget;
  int64_t usual = target.getDefaultTokenBudget(phase);
  return !program.model->signal && !budget.stated && *budget.value > usual ? usual : 0;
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

static void buildArtifact(const CompileSettings &settings, bool printsSummary) {
  const OutputSettings &output = settings.output;
  DecisionFiles decisionFiles(settings.decisions);
  std::unique_ptr<Target> target = createTarget(settings.target);

  Sources sources(settings.sources);
  Model model = defineModel(sources, settings);
  Decisions requests = decisionFiles.resolve(model.getOutline());
  checkRequests(requests, model, *target);
  fitMemoryBudget(requests, model, *target);

  Session session;
  if (output.dumpIr)
    session.dumpInto(*output.dumpIr);
  PlannedModel planned = planModel(session, model, *target, requests);
  const Decisions &decisions = planned.decisions;
  auto describe = [&](pef::ProgramT &program) {
    program.model = model.describe(sources.getName());
    describeRun(program, settings, decisions);
    program.batch_tokens = getBatchTokens(program, decisions, *target, model.getPhase());
    program.provenance = recordProvenance(decisions);
    recordFlags(*program.provenance, output.givenFlags);
  };
  pef::ProgramT &program = planned.program;
  describe(program);
  ArtifactSegments segments{.files = sources.collectFiles(program, model.getPhase())};
  segments.files["config.json"] = model.getConfigText();
  auto readEmbedded = [&](std::string_view name) {
    auto file = segments.files.find(std::string(name));
    return file == segments.files.end() ? std::nullopt : std::optional(file->second);
  };
  // A randomly initialized model may be meant only for tensor input, with a size that differs from
  // its preprocessor's, so only a checkpoint is checked.
  if (settings.sources.modelNameOrPath)
    checkProcessorFiles(*program.model, readEmbedded, /*checksTokenizer=*/true);
  std::unique_ptr<ParameterSource> parameters =
      output.embedWeights ? sources.openParameters(program) : nullptr;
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
  std::optional<BoundShards> shards;
  if (device)
    segments.weights = shards.emplace(*device, *parameters).weights();

  uint64_t fileBytes = writeArtifact(output.path, program, segments);
  if (!printsSummary)
    return;
  adviseOnPrecision(*target, decisions, /*wasChosen=*/settings.decisions.precision.has_value());
  printSummary(output.path, fileBytes, program, sources.getTokenizerFiles(), model.getPhase(),
               decisions);
}

/// Whether the model takes text, so that int8 can be tried on the built-in sentences.
static bool takesText(const CompileSettings &settings) {
  Sources sources(settings.sources);
  Model model = defineModel(sources, settings);
  std::unique_ptr<pef::ModelT> described = model.describe(sources.getName());
  InputKind input = findTask(described->task).input;
  return (input == InputKind::Questions || input == InputKind::Texts) &&
         !sources.getTokenizerFiles().empty();
}

/// Compiles one of calibration's trials beside the output, where there is room for an artifact.
static std::filesystem::path buildTrial(CompileSettings trial, Precision precision,
                                        std::string decisions) {
  trial.decisions = {.phase = Phase::Inference,
                     .precision = precision,
                     .precisionFlag = trial.decisions.precisionFlag,
                     .calibrated = std::move(decisions)};
  trial.frontend.embedsCheckpoint = trial.sources.modelNameOrPath.has_value();
  trial.target = {};
  trial.output.path += fmt::format(".trial-{}", ::getpid());
  trial.output.embedWeights = true;
  trial.output.dumpIr.reset();
  buildArtifact(trial, /*printsSummary=*/false);
  return trial.output.path;
}

/// Carries out --precision auto and --calibration_file, by amending the decisions' settings.
static void resolvePrecision(CompileSettings &settings) {
  // Errors in the decision files and the target are reported before the slow trials.
  DecisionFiles checked(settings.decisions);
  std::unique_ptr<Target> target = createTarget(settings.target);
  bool hasFile = settings.calibration->file.has_value();
  bool suitsInt8 = settings.decisions.phase == Phase::Inference && target->isFasterInInt8();
  if (hasFile && !suitsInt8)
    throw badInput("--calibration_file is for --inference on a CPU that is faster in int8");

  Precision wider = target->getFastestFloat();
  std::optional<std::string> decisions;
  if (suitsInt8 && (hasFile || takesText(settings)))
    decisions = calibrate(*settings.calibration, wider, std::bind_front(buildTrial, settings));
  if (suitsInt8 && !decisions)
    inform("int8 may be faster, but its accuracy cannot be checked without --calibration_file");
  settings.decisions.precision = decisions ? Precision::Int8 : wider;
  settings.decisions.calibrated = decisions.value_or("");
}

void compile(CompileSettings settings) {
  if (settings.calibration)
    resolvePrecision(settings);
  // A stream may be standard output, and has no directory for the calibration's decisions.
  std::filesystem::path path = settings.output.path;
  bool isFile = !isStream(path);
  buildArtifact(settings, /*printsSummary=*/isFile || path == "/dev/null");
  if (settings.calibration && settings.calibration->file && isFile) {
    writeFile(path.replace_extension(".int8.json"), settings.decisions.calibrated);
    fmt::print("  int8    {} holds the calibration's decisions\n", path.string());
  }
}

} // namespace kiln
