// Passes each kernel of the plan to the emitter for its root op.
#include "compiler/backend/cuda/Backend.h"

#include "compiler/backend/cuda/Emitters.h"
#include "dialects/kernel/GenericAnalysis.h"

#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;

namespace kiln::cuda {

void StageList::add(StringRef suffix, int64_t threads, function_ref<Grid(KernelBuilder &)> build) {
  Stage &stage = stages.emplace_back();
  stage.kernel.name = (source.getSymName() + suffix).str();
  stage.kernel.threads = threads;
  KernelBuilder builder(source, device, stage);
  stage.grid = build(builder);
}

void StageList::addCall(const pef::MatmulT &matmul, ArrayRef<unsigned> operands) {
  Stage &stage = stages.emplace_back();
  stage.kernel.name = source.getSymName();
  stage.kernel.matmul = std::make_unique<pef::MatmulT>(matmul);
  stage.operands.assign(operands);
}

void emit(StageList &stages, linalg::GenericOp root) {
  Block &body = *root->getBlock();
  if (llvm::any_of(body.getOps<linalg::GenericOp>(), kernel::isColumnSum))
    return emitColumns(stages, body);
  stages.add("", getRowBlockThreads(body), [&](KernelBuilder &b) {
    emitRows(b);
    return Grid{getRowBlocks(b.getBody())};
  });
}

/// The body contains only the matmul and the ops that `fold-epilogues` folded into it.
void emit(StageList &stages, kernel::MatmulOp root) {
  Block &body = *root->getBlock();
  auto getArgumentIndex = [](Value argument) {
    return cast<BlockArgument>(argument).getArgNumber();
  };
  SmallVector<unsigned> operands{getArgumentIndex(root.getLhs()), getArgumentIndex(root.getRhs()),
                                 body.getNumArguments()};
  auto activation = pef::MatmulActivation::None;
  for (auto op : body.getOps<linalg::GenericOp>()) {
    if (kernel::addsBias(op))
      operands.push_back(getArgumentIndex(op.getInputs()[1]));
    else if (std::optional<graph::Activation> function = kernel::getActivation(op))
      activation = function == graph::Activation::Relu ? pef::MatmulActivation::Relu
                                                       : pef::MatmulActivation::GeluTanh;
  }
  stages.addCall({.transpose_lhs = root.getTransposeLhs(),
                  .transpose_rhs = root.getTransposeRhs(),
                  .accumulate = kernel::getOverwrittenArgument(body, 0) != nullptr,
                  .tf32 = root->hasAttr(kernel::tf32Mark),
                  .activation = activation},
                 operands);
}

OwningOpRef<ModuleOp> emitKernels(ModuleOp plan, pef::ProgramT &program,
                                  Architecture architecture) {
  OwningOpRef<ModuleOp> code = ModuleOp::create(UnknownLoc::get(plan.getContext()));
  Block &device = createDeviceModule(*code);
  std::vector<StagedKernel> kernels;
  for (auto source : plan.getOps<plan::KernelOp>()) {
    StageList list(source, device, architecture);
    llvm::TypeSwitch<Operation *>(kernel::getRoot(*source.getBody()))
        .Case<linalg::GenericOp, kernel::DispatchOp, kernel::MatmulOp, graph::ScoresOp, graph::PvOp,
              graph::AttentionOp, graph::AttentionGradOp, graph::ScatterAddOp>(
            [&](auto root) { emit(list, root); })
        .DefaultUnreachable("every root of a dispatch has an emitter");
    kernels.push_back({std::move(list.stages), plan::getRowSpaces(plan::getSignature(source))});
  }
  expandStages(program, kernels);
  return code;
}

} // namespace kiln::cuda
