// The steps of a compile, from the user's files to the artifact.
#include "compiler/pipeline/Compile.h"

#include "compiler/artifact/ArtifactWriter.h"
#include "compiler/calibration/Calibrate.h"
#include "compiler/pipeline/MemoryBudget.h"
#include "compiler/pipeline/Reconcile.h"
#include "compiler/pipeline/SettleMesh.h"
#include "compiler/pipeline/Sources.h"
#include "compiler/pipeline/Summary.h"
#include "runtime/base/Error.h"
#include "runtime/base/Files.h"
#include "runtime/base/OutputFile.h"
#include "runtime/device/Device.h"
#include "runtime/device/Shards.h"
#include "runtime/device/cpu/CpuFeatures.h"
#include "runtime/tasks/ProcessorFiles.h"
#include "runtime/tasks/Task.h"

namespace kiln {

static std::unique_ptr<Target> createTarget(const CompileOptions &options) {
  std::string standIn;
  if (!options.tileModel.empty())
    standIn = readFile(options.tileModel, "tile model", 1 << 24);
  auto create = options.target.starts_with("cuda") ? createCudaTarget : createCpuTarget;
  return create(options.target, std::move(standIn));
}

static std::span<const std::byte> asBytes(std::string_view text) {
  return std::as_bytes(std::span(text));
}

static void buildArtifact(const CompileOptions &options, bool printsSummary) {
  DecisionFiles decisionFiles(options);
  std::unique_ptr<Target> target = createTarget(options);

  Sources sources(options);
  Model model(sources.readConfig(), sources.getTokenizerFiles(), options);
  Decisions decisions = decisionFiles.resolve(model.getOutline());
  settleMesh(decisions, model);
  reconcileDecisions(decisions, *target, model);
  fitMemoryBudget(model, *target, decisions);

  Session session;
  if (options.dumpIr)
    session.dumpInto(*options.dumpIr);
  PlannedModel planned = planModel(session, model, *target, decisions);
  auto describe = [&](pef::ProgramT &program) {
    program.model = model.describe(sources.getName());
    program.provenance = recordProvenance(options, decisions);
  };
  pef::ProgramT &program = planned.program;
  describe(program);
  ArtifactSegments segments{.files = sources.collectFiles(program)};
  segments.files["config.json"] = model.getConfigText();
  auto readEmbedded = [&](std::string_view name) {
    auto file = segments.files.find(std::string(name));
    return file == segments.files.end() ? std::nullopt : std::optional(file->second);
  };
  // A fresh architecture may be meant for tensors alone, at another size than its processor's.
  if (options.modelNameOrPath)
    checkProcessorFiles(*program.model, readEmbedded, /*checksTokenizer=*/true);
  std::unique_ptr<ParameterSource> parameters =
      options.embedWeights ? sources.openParameters(program) : nullptr;
  std::string image =
      target->generateCode(session, *planned.loops, program, decisions.program.optLevel.value);
  segments.code = asBytes(image);

  // The program's own `bind` makes the weights. If this processor cannot execute the image, `bind`
  // is compiled for it too, with the target's layouts.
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

  uint64_t fileBytes = writeArtifact(options.output, program, segments);
  if (printsSummary)
    printSummary(options, program, sources.getTokenizerFiles(), fileBytes, decisions, *target);
}

/// Whether there is text to try int8 on, without a calibration file.
static bool hasTokenizer(const CompileOptions &options) {
  Sources sources(options);
  Model model(sources.readConfig(), sources.getTokenizerFiles(), options);
  std::unique_ptr<pef::ModelT> described = model.describe(sources.getName());
  InputKind input = findTask(described->task).input;
  return (input == InputKind::Questions || input == InputKind::Texts) &&
         !sources.getTokenizerFiles().empty();
}

/// Carries out --precision auto and --calibration_file.
static CompileOptions settlePrecision(CompileOptions options) {
  // A mistake in these should not wait for the trials.
  DecisionFiles checked(options);
  std::unique_ptr<Target> target = createTarget(options);
  bool suitsInt8 = options.phase == Phase::Inference && target->isFasterInInt8();
  if (options.calibrationFile && !suitsInt8)
    throw badInput("--calibration_file is for --inference on a CPU that is faster in int8");

  Precision wider = target->getFastestFloat();
  std::optional<std::string> decisions;
  if (suitsInt8 && (options.calibrationFile || hasTokenizer(options)))
    decisions = calibrate(options, wider, [](const CompileOptions &trial) {
      buildArtifact(trial, /*printsSummary=*/false);
    });
  if (suitsInt8 && !decisions)
    inform("int8 may be faster, but its accuracy cannot be checked without --calibration_file");
  options.precision = decisions ? Precision::Int8 : wider;
  options.calibratedDecisions = decisions.value_or("");
  return options;
}

void compile(const CompileOptions &given) {
  bool isSettled = !given.choosesPrecision && !given.calibrationFile;
  CompileOptions options = isSettled ? given : settlePrecision(given);
  // A stream may be standard output, and has no directory for the calibration's decisions.
  bool isFile = !isStream(options.output);
  buildArtifact(options, /*printsSummary=*/isFile || options.output == "/dev/null");
  if (options.calibrationFile && isFile) {
    std::filesystem::path path = options.output;
    writeFile(path.replace_extension(".int8.json"), options.calibratedDecisions);
    fmt::print("  int8    {} holds the calibration's decisions\n", path.string());
  }
}

} // namespace kiln
