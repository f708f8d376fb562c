// The steps of a compile that are specific to a CPU.
#include "compiler/backend/cpu/Backend.h"
#include "compiler/backend/cpu/NativeCode.h"
#include "compiler/backend/cpu/Variants.h"
#include "compiler/backend/loops/LlvmSteps.h"
#include "compiler/pipeline/Target.h"
#include "passes/Passes.h"
#include "runtime/base/Error.h"
#include "runtime/pef/CpuFeatures.h"

namespace kiln {
namespace {

/// Enough rows to amortize loading the weights, and few enough that a core's activations stay in
/// its part of the last-level cache.
constexpr int64_t inferenceTokenBudget = 1024;
/// Enough rows to amortize packing the weights twice and adding to their gradients.
constexpr int64_t trainingTokenBudget = 2048;
/// Frozen weights have no gradient to amortize, and saved activations are most of the memory.
constexpr int64_t adapterTokenBudget = 768;

class CpuTarget : public Target {
public:
  CpuTarget(cpu::Target target, std::string standIn)
      : cpuTarget(std::move(target)), standInObject(std::move(standIn)) {
    if (standInObject.empty())
      return;
    // Keep the target's loops and layouts, but call the stand-in microkernels and generate code
    // that this machine can execute.
    cpu::MicrokernelSet tiles = cpuTarget.microkernels;
    for (cpu::Microkernel &tile : tiles.kernels)
      tile.objectFile = llvm::arrayRefFromStringRef(standInObject);
    cpuTarget = cpu::Target::named("host");
    cpuTarget.microkernels = tiles;
  }

  std::string getName() const override { return cpuTarget.name; }

  bool runsOnHost() const override {
    return cpuTarget.architecture == hostArchitecture() &&
           llvm::all_of(cpuTarget.features, hostHasFeature);
  }

  void checkRequest(OpDecisions &op, Phase phase) const override {
    if (op.precision.value == Precision::Int8 && phase == Phase::Train)
      throw badInput("{}: int8 is for inference. Train in fp32, int16 or bf16, then compile the "
                     "result with --inference",
                     op.precision.origin);
    if (op.precision.value == Precision::Tf32)
      throw badInput("{}: only GPUs have tf32. Use fp32, int16 or bf16, or --target cuda:sm_80",
                     op.precision.origin);
    if (op.precision.value == Precision::Fp16 && !cpuTarget.supportsFp16())
      throw badInput("{}: the target {} cannot convert fp16. Use bf16, or --target x86-64-v3",
                     op.precision.origin, cpuTarget.name);
    if (op.residual.value != Precision::Fp32)
      throw badInput(R"({}: only GPUs store the residual stream in 16 bits. Remove "residual", or )"
                     "use --target cuda:sm_80",
                     op.residual.origin);
    auto checkMultiple = [&](std::string_view key, std::optional<int64_t> size, int64_t unit) {
      if (size.value_or(0) % unit != 0)
        throw badInput("{}: the tile's {} must be a multiple of {} on the target {}, and is {}",
                       op.tile.origin, key, unit, cpuTarget.name, *size);
    };
    checkMultiple("columns", op.tile.value.columns, cpuTarget.microkernels.columns);
    checkMultiple("depth", op.tile.value.depth, kernel::PanelsAttr::minKUnit);
  }

  Precision getFastestFloat() const override {
    bool doesAnyVariant =
        std::ranges::count(cpuTarget.microkernels.sharedLayouts, cpu::MicrokernelElement::Bf16,
                           &cpu::SharedLayout::element);
    return multipliesBf16() || doesAnyVariant ? Precision::Bf16 : Precision::Fp32;
  }

  /// Without a dot-product instruction, int8 is slower than fp32.
  bool isFasterInInt8() const override {
    return cpuTarget.microkernels.find(cpu::MicrokernelElement::I8)->int8Form !=
           kernel::Int8Form::S16S8;
  }

  /// `vpmaddwd` and an addition take two instructions for twice the products of one FMA. That gains
  /// only where additions have ports of their own, which 512-bit vectors lack.
  bool isFasterInInt16() const override {
    return cpuTarget.has("avx512vnni") ||
           (cpuTarget.has("avx2") && cpuTarget.microkernels.lanes == 8);
  }

  int64_t getDefaultTokenBudget(Phase phase) const override {
    return phase == Phase::Train ? trainingTokenBudget : inferenceTokenBudget;
  }
  int64_t getAdapterTokenBudget() const override { return adapterTokenBudget; }

  /// Small windows keep the logits near the caches.
  int64_t getMaxLossWindows() const override { return 16; }

  void formDispatches(mlir::ModuleOp module, PassRunner run, Phase phase,
                      const ProgramDecisions &decisions) const override {
    module->setAttr(kernel::TargetAttr::attributeName, cpuTarget.describe(module.getContext()));
    run(createLowerToLinalg());
    run(createQuantizeMatmuls());
    if (phase == Phase::Train)
      run(createSaveSoftmax());
    run(createAssignLayouts({.transient = phase == Phase::Train}));
    run(createHoistWeights({.keepMasters = phase == Phase::Train}));
    run(createFormDispatches({.fuseRows = decisions.optLevel.value > 0}));
  }

  int64_t getBufferAlignment() const override { return plan::AllocOp::alignment; }

  mlir::OwningOpRef<mlir::ModuleOp> emitKernels(mlir::ModuleOp plan,
                                                pef::ProgramT &program) const override {
    // A GPU program's `bind`, which is compiled for the host, has no CPU target yet.
    if (!kernel::TargetAttr::lookup(plan))
      plan->setAttr(kernel::TargetAttr::attributeName, cpuTarget.describe(plan.getContext()));
    cpu::KernelCode code = cpu::emitKernels(plan, cpuTarget);
    program.scratch_bytes = code.scratchBytes;
    return std::move(code.module);
  }

  std::string generateCode(Session &session, mlir::ModuleOp code, pef::ProgramT &program,
                           int optLevel) const override {
    session.dump(code, "cpu-loops");
    session.check(loops::lowerToLlvm(code));
    session.dump(code, "llvm");
    cpu::Image image = cpu::compileImage(code, cpuTarget, optLevel);

    for (std::unique_ptr<pef::KernelT> &kernel : program.kernels)
      kernel->address = image.addresses.at(kernel->name);
    program.target = std::make_unique<pef::TargetT>();
    program.target->name = cpuTarget.name;
    program.target->architecture = cpuTarget.architecture;
    program.target->features = std::move(image.features);
    return std::move(image.bytes);
  }

  void remarkOnPrecision(llvm::function_ref<bool(Precision)> isUsed,
                         bool wasChosen) const override {
    auto remarkEmulated = [&](std::string_view name) {
      inform(fmt::format(
          "{0} has no fast {1} arithmetic: values are stored in {1} and computed in fp32",
          cpuTarget.name, name));
    };
    if (isUsed(Precision::Fp16))
      remarkEmulated("fp16");
    if (isUsed(Precision::Bf16) && !multipliesBf16())
      remarkEmulated("bf16");
    if (isUsed(Precision::Int8) && !isFasterInInt8())
      inform(fmt::format("{} has no int8 dot product: int8 saves memory but not time",
                         cpuTarget.name));
    if (isUsed(Precision::Int16) && !isFasterInInt16())
      inform(fmt::format("{} multiplies int16 no faster than fp32", cpuTarget.name));
    if (!isUsed(Precision::Bf16) && multipliesBf16() && !wasChosen)
      inform(fmt::format("{} multiplies bf16 natively, so --bf16 may be faster", cpuTarget.name));
  }

private:
  bool multipliesBf16() const {
    return cpuTarget.microkernels.find(cpu::MicrokernelElement::Bf16) != nullptr;
  }

  cpu::Target cpuTarget;
  std::string standInObject;
};

} // namespace

Targets createCpuTargets(llvm::StringRef list, llvm::ArrayRef<Precision> precisions,
                         const std::string &standIn) {
  std::vector<cpu::MicrokernelElement> elements;
  if (llvm::is_contained(precisions, Precision::Int8))
    elements.push_back(cpu::MicrokernelElement::I8);
  // In an int8 model, the other ops are bf16 where that is fast.
  if (llvm::is_contained(precisions, Precision::Bf16) || !elements.empty())
    elements.push_back(cpu::MicrokernelElement::Bf16);
  // Otherwise its attention is int16.
  if (llvm::is_contained(precisions, Precision::Int16) ||
      llvm::is_contained(precisions, Precision::Int8))
    elements.push_back(cpu::MicrokernelElement::I16);
  Targets targets;
  for (cpu::Target &variant : cpu::resolveVariants(list, elements))
    targets.push_back(std::make_unique<CpuTarget>(std::move(variant), standIn));
  return targets;
}

} // namespace kiln
