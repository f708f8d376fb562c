// Gives each kernel to the emitter for its root, and lowers the result with upstream passes.
#include "compiler/backend/cpu/Backend.h"

#include "compiler/backend/cpu/Emitters.h"
#include "compiler/backend/cpu/ExpandMath.h"
#include "compiler/backend/cpu/Tiles.h"

#include "mlir/Conversion/ArithToLLVM/ArithToLLVM.h"
#include "mlir/Conversion/ControlFlowToLLVM/ControlFlowToLLVM.h"
#include "mlir/Conversion/FuncToLLVM/ConvertFuncToLLVMPass.h"
#include "mlir/Conversion/MathToLLVM/MathToLLVM.h"
#include "mlir/Conversion/ReconcileUnrealizedCasts/ReconcileUnrealizedCasts.h"
#include "mlir/Conversion/SCFToControlFlow/SCFToControlFlow.h"
#include "mlir/Conversion/UBToLLVM/UBToLLVM.h"
#include "mlir/Conversion/VectorToLLVM/ConvertVectorToLLVMPass.h"
#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Pass/PassManager.h"
#include "mlir/Transforms/Passes.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;

namespace kiln::cpu {

KernelCode emitKernels(ModuleOp plan) {
  plan.getContext()
      ->loadDialect<func::FuncDialect, LLVM::LLVMDialect, scf::SCFDialect, vector::VectorDialect>();
  KernelCode code{ModuleOp::create(UnknownLoc::get(plan.getContext()))};
  declareTiles(*code.module);
  for (auto source : plan.getOps<plan::KernelOp>()) {
    KernelBuilder builder(source, *code.module);
    llvm::TypeSwitch<Operation *>(kernel::getRoot(*source.getBody()))
        .Case<linalg::GenericOp, kernel::MatmulOp, kernel::PackOp, graph::ScoresOp, graph::MixOp,
              graph::AttentionOp, graph::AttentionGradOp, graph::ScatterAddOp>(
            [&](auto root) { emit(builder, root); })
        .DefaultUnreachable("every root of a dispatch has an emitter");
    code.scratchBytes = std::max(code.scratchBytes, builder.getScratchBytes());
  }
  return code;
}

LogicalResult lowerToLlvm(ModuleOp code) {
  expandMath(code);
  PassManager passes(code.getContext());
  passes.addPass(createCSEPass());
  passes.addPass(createConvertVectorToLLVMPass());
  passes.addPass(createSCFToControlFlowPass());
  passes.addPass(createConvertMathToLLVMPass());
  passes.addPass(createArithToLLVMConversionPass());
  passes.addPass(createUBToLLVMConversionPass());
  passes.addPass(createConvertFuncToLLVMPass());
  passes.addPass(createConvertControlFlowToLLVMPass());
  passes.addPass(createReconcileUnrealizedCastsPass());
  return passes.run(code);
}

} // namespace kiln::cpu
