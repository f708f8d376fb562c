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

#include <deque>

namespace kiln {

static Targets createTargets(const TargetSettings &settings, llvm::ArrayRef<Precision> precisions) {
  std::string standIn;
  if (!settings.standInFile.empty())
    standIn = readFile(settings.standInFile, "microkernel model", 1 << 24);
  llvm::StringRef list = settings.name;
  Targets targets;
  if (!list.contains("cuda"))
    targets = createCpuTargets(list, precisions, standIn);
  else if (!list.contains(','))
    targets.push_back(createCudaTarget(list, std::move(standIn)));
  else
    throw badInput("--target '{}': only CPUs can share an artifact. Compile one for GPUs on its "
                   "own, naming the oldest of them",
                   settings.name);
  if (!settings.isForTrial)
    return targets;
  llvm::erase_if(targets, [](const auto &target) { return !target->runsOnHost(); });
  if (targets.empty())
    return createCpuTargets("host");
  targets.resize(1);
  return targets;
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

namespace {

/// The model compiled for one target.
struct CompiledVariant {
  Session session;
  PlannedModel planned;
  std::string image;
};

} // namespace

/// Throws unless a variant can use the weights that were bound for `first`.
static void requireSameWeights(const pef::ProgramT &first, const pef::ProgramT &variant) {
  auto listWeights = [](const pef::ProgramT &program) {
    std::vector<std::tuple<std::string, uint64_t, uint64_t, pef::ElementType>> weights;
    for (const auto &buffer : program.buffers)
      if (buffer->storage == pef::Storage::Weights)
        weights.emplace_back(buffer->name, buffer->offset, buffer->size, buffer->type);
    return weights;
  };
  if (listWeights(first) != listWeights(variant))
    throw failure("the targets {} and {} cannot share this model's weights; compile an artifact "
                  "for each",
                  first.target->name, variant.target->name);
}

/// The weights are converted by running the program's own `bind`. If this machine cannot execute
/// any variant's code, `bind` is compiled again for the host into `binding`, with the same layouts.
static const CompiledVariant &findBinder(std::deque<CompiledVariant> &variants,
                                         std::optional<CompiledVariant> &binding,
                                         llvm::function_ref<void(PlannedModel &)> describe) {
  for (const CompiledVariant &variant : variants)
    if (const pef::ProgramT &program = variant.planned.program;
        !pef::isCuda(program) && missingFeatures(*program.target).empty())
      return variant;
  std::unique_ptr<Target> host = std::move(createCpuTargets("host").front());
  PlannedModel &planned = binding.emplace().planned =
      extractBinding(variants.back().planned, *host);
  for (const auto &entry : planned.program.entry_points)
    for (const auto &launch : entry->launches)
      if (launch->work && launch->work->kind == pef::WorkKind::Matmul)
        throw badInput(
            "this model's weights are prepared with the target's own matmuls, which this "
            "machine cannot run. Add a CPU that it can run to --target, or compile with "
            "--no-weights");
  describe(planned);
  binding->image = host->generateCode(variants.back().session, *planned.loops, planned.program, 1);
  return *binding;
}

static void buildArtifact(const Model &model, const CompileSettings &settings,
                          const DecisionFiles &decisionFiles, bool printsSummary) {
  const OutputSettings &output = settings.output;
  Decisions requests = decisionFiles.resolve(model.getOutline());
  Targets targets = createTargets(
      settings.target,
      llvm::map_to_vector(requests.ops, [](const OpDecisions &op) { return op.precision.value; }));
  std::optional<pef::LoraT> lora = resolveAdapter(requests, model, settings.lora);
  // All variants follow the same decisions, so each may tighten the budgets of the others.
  for (const std::unique_ptr<Target> &target : targets) {
    checkRequests(requests, model, *target);
    growTokenBudget(requests, model, *target, output.trainBatchSize);
    fitMemoryBudget(requests, model, *target);
  }

  auto describe = [&](PlannedModel &planned) {
    pef::ProgramT &program = planned.program;
    program.model = model.describe();
    if (lora)
      program.model->lora = std::make_unique<pef::LoraT>(*lora);
    describeRun(program, settings, planned.decisions);
    program.batch_tokens = getBatchTokens(program, planned.decisions, *targets.front(), model);
    program.provenance = recordProvenance(planned.decisions);
    recordFlags(*program.provenance, output.givenFlags);
  };
  std::deque<CompiledVariant> variants(targets.size());
  for (auto [target, variant] : llvm::zip_equal(targets, variants)) {
    if (output.dumpIr)
      variant.session.dumpInto(targets.size() > 1 ? *output.dumpIr / target->getName()
                                                  : *output.dumpIr);
    variant.planned = planModel(variant.session, model, *target, requests);
    describe(variant.planned);
  }
  pef::ProgramT &program = variants.front().planned.program;
  ArtifactSegments shared{.files = model.collectFiles(program)};
  std::unique_ptr<ParameterSource> parameters =
      output.embedWeights ? model.openParameters(program) : nullptr;
  for (auto [target, variant] : llvm::zip_equal(targets, variants)) {
    PlannedModel &planned = variant.planned;
    variant.image = target->generateCode(variant.session, *planned.loops, planned.program,
                                         planned.decisions.program.optLevel.value);
    requireSameWeights(program, planned.program);
    for (auto [own, opened] : llvm::zip_equal(planned.program.parameters, program.parameters))
      own->origin = opened->origin;
  }

  std::optional<CompiledVariant> binding;
  std::optional<Device> device;
  if (parameters) {
    const CompiledVariant &binder = findBinder(variants, binding, describe);
    device.emplace(binder.planned.program, asBytes(binder.image), /*threads=*/0);
  }
  if (lora && device) {
    uint64_t checksum = hashFrozenWeights(program, *parameters, device->pool());
    for (CompiledVariant &variant : variants)
      variant.planned.program.model->lora->frozen_checksum = checksum;
  }
  std::optional<BoundShards> shards;
  if (device)
    shared.weights = shards.emplace(*device, *parameters).weights();

  std::vector<ArtifactSegments> segments(variants.size(), shared);
  std::vector<Variant> written;
  for (auto [variant, own] : llvm::zip_equal(variants, segments)) {
    own.code = asBytes(variant.image);
    written.push_back({variant.planned.program, own});
  }
  uint64_t fileBytes = writeArtifact(output.path, written);
  if (!printsSummary)
    return;
  const Decisions &decisions = variants.front().planned.decisions;
  adviseOnPrecision(*targets.back(), decisions,
                    /*wasChosen=*/settings.decisions.precision.has_value());
  printSummary(output.path, fileBytes, written, model.getTokenizerFiles(), model.getPhase(),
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
  // The target decides how coarsely the weights are rounded.
  trial.target = {.name = trial.target.name, .isForTrial = true};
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
  if (wider == Precision::Fp32 && target.isFasterInInt16())
    wider = Precision::Int16;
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
  // Each variant goes through the same steps, which give the same warnings.
  dropRepeatedMessages();
  // Errors in the decision files and the target are reported before any slow work.
  std::optional<DecisionFiles> decisionFiles(settings.decisions);
  Targets targets = createTargets(settings.target, {Precision::Int8});
  std::unique_ptr<Model> model =
      settings.sources.isGiven() ? openPretrainedModel(settings)
                                 : importModule(settings, decisionFiles->resolveProgram().unpad);
  model->check(std::bind_front(buildForCheck, settings));
  if (settings.calibration) {
    resolvePrecision(settings, *model, *targets.front());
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
