// The steps of a compile for a processor.
#include "compiler/backend/cpu/Backend.h"
#include "compiler/backend/cpu/NativeCode.h"
#include "compiler/backend/loops/LlvmSteps.h"
#include "compiler/pipeline/Target.h"
#include "passes/Passes.h"
#include "runtime/base/Error.h"

namespace kiln {
namespace {

/// Enough rows to hide the reading of the weights, and few enough that a core's activations stay
/// in its share of the last cache.
constexpr int64_t inferenceTokenBudget = 1024;
/// Enough rows to hide packing the weights twice and adding to their gradients.
constexpr int64_t trainingTokenBudget = 2048;

class CpuTarget : public Target {
public:
  CpuTarget(llvm::StringRef name, std::string standIn)
      : processor(cpu::Target::named(name)), tileModel(std::move(standIn)) {
    if (tileModel.empty())
      return;
    // The target's loops and layouts around other tiles, in code that this machine can execute.
    cpu::TileSet tiles = processor.tiles;
    for (cpu::Tile &tile : tiles.tiles)
      tile.objectFile = llvm::arrayRefFromStringRef(tileModel);
    processor = cpu::Target::named("host");
    processor.tiles = tiles;
  }

  void checkRequest(OpDecisions &op, Phase phase) const override {
    if (op.precision.value == Precision::Int8 && phase == Phase::Train)
      throw badInput("{}: int8 is for inference. Train in fp32 or bf16, then compile the result "
                     "with --inference",
                     op.precision.origin);
    if (op.precision.value == Precision::Tf32)
      throw badInput("{}: only GPUs have tf32. Use fp32 or bf16, or --target cuda:sm_80",
                     op.precision.origin);
    if (op.precision.value == Precision::Fp16 && !processor.supportsFp16())
      throw badInput("{}: the target {} cannot convert fp16. Use bf16, or --target x86-64-v3",
                     op.precision.origin, processor.name);
    auto checkMultiple = [&](std::string_view key, std::optional<int64_t> size, int64_t unit) {
      if (size.value_or(0) % unit != 0)
        throw badInput("{}: the tile's {} must be a multiple of {} on the target {}, and is {}",
                       op.tile.origin, key, unit, processor.name, *size);
    };
    checkMultiple("columns", op.tile.value.columns, processor.tiles.columns);
    checkMultiple("depth", op.tile.value.depth, kernel::PanelsAttr::leastDepthUnit);
  }

  Precision getFastestFloat() const override {
    return multipliesBf16() ? Precision::Bf16 : Precision::Fp32;
  }

  /// Plain vector arithmetic takes longer over bytes than over floats.
  bool isFasterInInt8() const override {
    return processor.tiles.find(cpu::TileElement::I8)->group > 1;
  }

  int64_t getDefaultTokenBudget(Phase phase) const override {
    return phase == Phase::Train ? trainingTokenBudget : inferenceTokenBudget;
  }

  void formDispatches(mlir::ModuleOp module, PassRunner run, Phase phase,
                      const ProgramDecisions &decisions) const override {
    module->setAttr(kernel::TargetAttr::attributeName, processor.describe(module.getContext()));
    run(createLowerToLinalg());
    if (phase == Phase::Inference)
      run(createQuantizeMatmuls());
    run(createAssignLayouts({.transient = phase == Phase::Train}));
    run(createHoistWeights({.keepMasters = phase == Phase::Train}));
    run(createFormDispatches({.fuseRows = decisions.optLevel.value > 0}));
  }

  int64_t getBufferAlignment() const override { return plan::AllocOp::alignment; }

  mlir::OwningOpRef<mlir::ModuleOp> emitKernels(mlir::ModuleOp plan,
                                                pef::ProgramT &program) const override {
    // A GPU's `bind` has no layouts of its own.
    if (!kernel::TargetAttr::lookup(plan))
      plan->setAttr(kernel::TargetAttr::attributeName, processor.describe(plan.getContext()));
    cpu::KernelCode code = cpu::emitKernels(plan, processor);
    program.scratch_bytes = code.scratchBytes;
    return std::move(code.module);
  }

  std::string generateCode(Session &session, mlir::ModuleOp code, pef::ProgramT &program,
                           int optLevel) const override {
    session.dump(code, "cpu-loops");
    session.check(loops::lowerToLlvm(code));
    session.dump(code, "llvm");
    cpu::Image image = cpu::compileImage(code, processor, optLevel);

    for (std::unique_ptr<pef::KernelT> &kernel : program.kernels)
      kernel->address = image.addresses.at(kernel->name);
    program.target = std::make_unique<pef::TargetT>();
    program.target->name = processor.name;
    program.target->architecture = processor.architecture;
    program.target->features = std::move(image.features);
    return std::move(image.bytes);
  }

  void remarkOnPrecision(llvm::function_ref<bool(Precision)> isUsed,
                         bool wasChosen) const override {
    auto remarkEmulated = [&](std::string_view name) {
      inform(fmt::format(
          "{0} has no fast {1} arithmetic: values are stored in {1} and computed in fp32",
          processor.name, name));
    };
    if (isUsed(Precision::Fp16))
      remarkEmulated("fp16");
    if (isUsed(Precision::Bf16) && !multipliesBf16())
      remarkEmulated("bf16");
    if (isUsed(Precision::Int8) && !isFasterInInt8())
      inform(fmt::format("{} has no int8 dot product: int8 saves memory but not time",
                         processor.name));
    if (!isUsed(Precision::Bf16) && multipliesBf16() && !wasChosen)
      inform(fmt::format("{} multiplies bf16 natively, so --bf16 may be faster", processor.name));
  }

private:
  bool multipliesBf16() const { return processor.tiles.find(cpu::TileElement::Bf16) != nullptr; }

  cpu::Target processor;
  std::string tileModel;
};

} // namespace

std::unique_ptr<Target> createCpuTarget(llvm::StringRef name, std::string standIn) {
  return std::make_unique<CpuTarget>(name, std::move(standIn));
}

} // namespace kiln
