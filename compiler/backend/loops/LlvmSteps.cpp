// Drives upstream's conversions, and LLVM's optimiser and code generator.
#include "compiler/backend/loops/LlvmSteps.h"

#include "compiler/backend/loops/ExpandMath.h"

#include "mlir/Conversion/ArithToLLVM/ArithToLLVM.h"
#include "mlir/Conversion/ControlFlowToLLVM/ControlFlowToLLVM.h"
#include "mlir/Conversion/FuncToLLVM/ConvertFuncToLLVMPass.h"
#include "mlir/Conversion/MathToLLVM/MathToLLVM.h"
#include "mlir/Conversion/ReconcileUnrealizedCasts/ReconcileUnrealizedCasts.h"
#include "mlir/Conversion/SCFToControlFlow/SCFToControlFlow.h"
#include "mlir/Conversion/UBToLLVM/UBToLLVM.h"
#include "mlir/Conversion/VectorToLLVM/ConvertVectorToLLVMPass.h"
#include "mlir/Pass/PassManager.h"
#include "mlir/Target/LLVMIR/Dialect/Builtin/BuiltinToLLVMIRTranslation.h"
#include "mlir/Target/LLVMIR/Dialect/LLVMIR/LLVMToLLVMIRTranslation.h"
#include "mlir/Target/LLVMIR/Export.h"
#include "mlir/Transforms/Passes.h"
#include "llvm/Bitcode/BitcodeReader.h"
#include "llvm/IR/LegacyPassManager.h"
#include "llvm/Linker/Linker.h"
#include "llvm/MC/TargetRegistry.h"
#include "llvm/Passes/PassBuilder.h"
#include "llvm/Support/TargetSelect.h"

using namespace mlir;

namespace kiln::loops {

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

std::unique_ptr<llvm::TargetMachine> createMachine(StringRef triple, StringRef cpu,
                                                   StringRef features, int optLevel) {
  // Naming the targets keeps LLVM's others out of a statically linked compiler.
  for (void (*initialize)() :
       {LLVMInitializeX86TargetInfo, LLVMInitializeX86Target, LLVMInitializeX86TargetMC,
        LLVMInitializeX86AsmPrinter, LLVMInitializeAArch64TargetInfo, LLVMInitializeAArch64Target,
        LLVMInitializeAArch64TargetMC, LLVMInitializeAArch64AsmPrinter,
        LLVMInitializeNVPTXTargetInfo, LLVMInitializeNVPTXTarget, LLVMInitializeNVPTXTargetMC,
        LLVMInitializeNVPTXAsmPrinter})
    initialize();
  std::string error;
  const llvm::Target *backend = llvm::TargetRegistry::lookupTarget(llvm::Triple(triple), error);
  if (!backend)
    throw kiln::failure("this LLVM cannot generate code for {}: {}", triple.str(), error);
  return std::unique_ptr<llvm::TargetMachine>(
      backend->createTargetMachine(llvm::Triple(triple), cpu, features, {}, llvm::Reloc::PIC_, {},
                                   *llvm::CodeGenOpt::getLevel(std::max(optLevel, 1))));
}

std::unique_ptr<llvm::Module> translate(Operation *code, llvm::LLVMContext &context,
                                        llvm::TargetMachine &machine) {
  registerBuiltinDialectTranslation(*code->getContext());
  registerLLVMDialectTranslation(*code->getContext());
  std::unique_ptr<llvm::Module> module = translateModuleToLLVMIR(code, context, "kiln");
  if (!module)
    throw kiln::failure("cannot translate the generated code to LLVM IR");
  module->setTargetTriple(machine.getTargetTriple());
  module->setDataLayout(machine.createDataLayout());
  return module;
}

void linkBitcode(llvm::Module &module, StringRef bitcode) {
  auto library = unwrap(llvm::parseBitcodeFile({bitcode, "library"}, module.getContext()),
                        "read the hand-written kernels");
  if (llvm::Linker::linkModules(module, std::move(library), llvm::Linker::LinkOnlyNeeded))
    throw kiln::failure("cannot link the hand-written kernels");
}

void optimize(llvm::Module &module, llvm::TargetMachine &machine, int optLevel, bool unroll) {
  // The loops are already vectorised and blocked.
  llvm::PipelineTuningOptions tuning;
  tuning.LoopVectorization = tuning.SLPVectorization = false;
  tuning.LoopUnrolling = unroll;
  llvm::PassBuilder builder(&machine, tuning);
  llvm::LoopAnalysisManager loops;
  llvm::FunctionAnalysisManager functions;
  llvm::CGSCCAnalysisManager components;
  llvm::ModuleAnalysisManager modules;
  builder.registerModuleAnalyses(modules);
  builder.registerCGSCCAnalyses(components);
  builder.registerFunctionAnalyses(functions);
  builder.registerLoopAnalyses(loops);
  builder.crossRegisterProxies(loops, functions, components, modules);

  using Level = llvm::OptimizationLevel;
  Level level = optLevel <= 1 ? Level::O1 : optLevel == 2 ? Level::O2 : Level::O3;
  builder.buildPerModuleDefaultPipeline(level).run(module, modules);
}

std::string emitFile(llvm::Module &module, llvm::TargetMachine &machine,
                     llvm::CodeGenFileType type) {
  llvm::SmallString<0> bytes;
  llvm::raw_svector_ostream stream(bytes);
  llvm::legacy::PassManager codegen;
  machine.addPassesToEmitFile(codegen, stream, nullptr, type);
  codegen.run(module);
  return std::string(bytes);
}

} // namespace kiln::loops
