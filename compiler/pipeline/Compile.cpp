// The steps of a compile, from the user's files to the artifact.
#include "compiler/pipeline/Compile.h"

#include "compiler/artifact/ArtifactWriter.h"
#include "compiler/backend/cpu/NativeCode.h"
#include "compiler/backend/loops/LlvmSteps.h"
#include "compiler/pipeline/MemoryBudget.h"
#include "compiler/pipeline/Reconcile.h"
#include "compiler/pipeline/SettleMesh.h"
#include "compiler/pipeline/Sources.h"
#include "compiler/pipeline/Summary.h"
#include "runtime/base/Error.h"
#include "runtime/base/Files.h"
#include "runtime/device/Device.h"
#include "runtime/device/Processor.h"
#include "runtime/device/Shards.h"

namespace kiln {

/// The target's loops and layouts around other tiles, in code that this machine can execute.
static cpu::Target withTileModel(const cpu::Target &target, llvm::StringRef bitcode) {
  cpu::Target host = cpu::Target::named("host");
  host.tiles = target.tiles;
  host.tiles.bitcode = {llvm::arrayRefFromStringRef(bitcode)};
  return host;
}

/// Compiles the model's code, and records in its program what that needs and where each kernel is.
static std::string generateImage(Session &session, PlannedModel &model, const cpu::Target &target,
                                 int64_t optLevel) {
  mlir::ModuleOp code = *model.code.module;
  session.dump(code, "cpu-loops");
  session.check(loops::lowerToLlvm(code));
  session.dump(code, "llvm");
  cpu::Image image = cpu::compileImage(code, target, static_cast<int>(optLevel));

  for (std::unique_ptr<pef::KernelT> &kernel : model.program.kernels)
    kernel->address = image.addresses.at(kernel->name);
  model.program.target = std::make_unique<pef::TargetT>();
  model.program.target->name = target.name;
  model.program.target->architecture = target.architecture;
  model.program.target->features = target.features;
  return std::move(image.bytes);
}

static std::span<const std::byte> asBytes(std::string_view text) {
  return std::as_bytes(std::span(text));
}

void compile(const CompileOptions &options) {
  DecisionFiles decisionFiles(options);
  cpu::Target target = cpu::Target::named(options.target);
  std::string tileModel;
  if (!options.tileModel.empty()) {
    tileModel = readFile(options.tileModel, "tile model", 1 << 24);
    target = withTileModel(target, tileModel);
  }

  Sources sources(options);
  Model model(sources.readConfig(), options);
  Decisions decisions = decisionFiles.resolve(model.getOutline());
  settleMesh(decisions, model);
  reconcileDecisions(decisions, target, model);
  fitMemoryBudget(model, target, decisions);

  Session session;
  if (options.dumpIr)
    session.dumpInto(*options.dumpIr);
  PlannedModel planned = planModel(session, model, target, decisions);
  auto describe = [&](pef::ProgramT &program) {
    program.model = model.describe(sources.getName());
    program.provenance = recordProvenance(options, decisions);
  };
  pef::ProgramT &program = planned.program;
  describe(program);
  ArtifactSegments segments{.files = sources.readTokenizer(*program.model)};
  segments.files["config.json"] = model.getConfigText();
  std::unique_ptr<ParameterSource> parameters =
      options.embedWeights ? sources.openParameters(program) : nullptr;
  std::string image = generateImage(session, planned, target, decisions.program.optLevel.value);
  segments.code = asBytes(image);

  // The program's own `bind` makes the weights. If this processor cannot execute the image, `bind`
  // is compiled for it too, with the target's layouts.
  std::optional<PlannedModel> binding;
  std::optional<Device> device;
  if (parameters && missingFeatures(*program.target).empty()) {
    device.emplace(program, segments.code, /*threads=*/0);
  } else if (parameters) {
    binding = extractBinding(planned);
    describe(binding->program);
    std::string hostImage = generateImage(session, *binding, cpu::Target::named("host"), 1);
    device.emplace(binding->program, asBytes(hostImage), /*threads=*/0);
  }
  std::optional<BoundShards> shards;
  if (device)
    segments.weights = shards.emplace(*device, *parameters).weights();

  uint64_t fileBytes = writeArtifact(options.output, program, segments);
  printSummary(options, program, fileBytes, decisions, target);
}

} // namespace kiln
