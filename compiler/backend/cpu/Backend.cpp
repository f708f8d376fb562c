// Passes each kernel of the plan to the emitter for its root op.
#include "compiler/backend/cpu/Backend.h"

#include "compiler/backend/cpu/Emitters.h"
#include "compiler/backend/cpu/Gemm.h"

#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;

namespace kiln::cpu {

KernelCode emitKernels(ModuleOp plan, const Target &target) {
  plan.getContext()
      ->loadDialect<func::FuncDialect, LLVM::LLVMDialect, scf::SCFDialect, vector::VectorDialect>();
  KernelCode code{ModuleOp::create(UnknownLoc::get(plan.getContext()))};
  declareMicrokernels(*code.module, kernel::TargetAttr::lookup(plan));
  for (auto source : plan.getOps<plan::KernelOp>()) {
    KernelBuilder builder(source, *code.module, target.has("avx512bf16"));
    llvm::TypeSwitch<Operation *>(kernel::getRoot(*source.getBody()))
        .Case<linalg::GenericOp, kernel::MatmulOp, kernel::PackOp, graph::ScoresOp, graph::PvOp,
              graph::AttentionOp, graph::AttentionGradOp, graph::ScatterAddOp>(
            [&](auto root) { emit(builder, root); })
        .DefaultUnreachable("every root of a dispatch has an emitter");
    code.scratchBytes = std::max(code.scratchBytes, builder.getScratchBytes());
  }
  return code;
}

} // namespace kiln::cpu
