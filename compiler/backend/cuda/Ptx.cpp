// Uses LLVM alone: neither libdevice nor any other part of the CUDA toolkit.
#include "compiler/backend/cuda/Ptx.h"

#include "compiler/backend/loops/LlvmSteps.h"
#include "dialects/graph/Expr.h"

#include "mlir/Conversion/GPUToNVVM/GPUToNVVMPass.h"
#include "mlir/Conversion/LLVMCommon/TypeConverter.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/GPU/IR/GPUDialect.h"
#include "mlir/Dialect/LLVMIR/NVVMDialect.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Target/LLVMIR/Dialect/GPU/GPUToLLVMIRTranslation.h"
#include "mlir/Target/LLVMIR/Dialect/NVVM/NVVMToLLVMIRTranslation.h"
#include "mlir/Transforms/DialectConversion.h"

#include <numbers>

using namespace mlir;

namespace kiln::cuda {

static constexpr uint8_t deviceLibrary[] = {
#include "kernels/cuda/Kernels.bc.inc"
};

StringRef getDeviceLibrary() { return llvm::toStringRef(ArrayRef(deviceLibrary)); }

/// Rewrites exp as exp2, which the special function unit computes to within 2 ulp.
static void usePowersOfTwo(ModuleOp code) {
  code.walk([](math::ExpOp op) {
    ImplicitLocOpBuilder b(op.getLoc(), op);
    graph::Expr exponent = graph::Expr(b, op.getOperand()) * std::numbers::log2e;
    IRRewriter(op).replaceOpWithNewOp<math::Exp2Op>(op, exponent.value());
  });
}

LogicalResult lowerToNvvm(ModuleOp code) {
  MLIRContext *context = code.getContext();
  context->loadDialect<NVVM::NVVMDialect>();
  usePowersOfTwo(code);
  // Lower the arithmetic first. Otherwise the patterns below would turn it into libdevice calls.
  if (failed(loops::lowerToLlvm(code)))
    return mlir::failure();
  // Approximate division is also within 2 ulp, whereas exact division calls a subroutine.
  code.walk([](LLVM::FDivOp op) { op.setFastmathFlags(LLVM::FastmathFlags::afn); });

  LLVMTypeConverter converter(context);
  RewritePatternSet patterns(context);
  populateGpuToNVVMConversionPatterns(converter, patterns);
  ConversionTarget target(*context);
  target.addLegalDialect<LLVM::LLVMDialect, NVVM::NVVMDialect>();
  target.addIllegalDialect<gpu::GPUDialect>();
  target.addLegalOp<gpu::GPUModuleOp>();
  if (failed(applyPartialConversion(code, target, std::move(patterns))))
    return mlir::failure();
  SmallVector<UnrealizedConversionCastOp> casts;
  code.walk([&](UnrealizedConversionCastOp op) { casts.push_back(op); });
  reconcileUnrealizedCasts(casts);
  return success();
}

static void inlineIntoKernels(llvm::Module &module) {
  for (llvm::Function &function : module) {
    if (function.isDeclaration())
      continue;
    // Flush denormals, as on a CPU. This also saves the special functions from scaling their
    // inputs.
    function.addFnAttr("denormal-fp-math-f32", "preserve-sign,preserve-sign");
    // A batch has so few variants that comparisons beat an indirect branch.
    function.addFnAttr("no-jump-tables", "true");
    if (function.getCallingConv() == llvm::CallingConv::PTX_Kernel)
      continue;
    function.removeFnAttr("target-cpu");
    function.removeFnAttr("target-features");
    function.setComdat(nullptr);
    function.setLinkage(llvm::GlobalValue::InternalLinkage);
    function.addFnAttr(llvm::Attribute::AlwaysInline);
  }
}

std::string compilePtx(ModuleOp code, StringRef library, Architecture architecture, int optLevel) {
  registerGPUDialectTranslation(*code.getContext());
  registerNVVMDialectTranslation(*code.getContext());
  // The library's arrays stay in registers only once its loops are unrolled, which takes -O2.
  optLevel = std::max(optLevel, 2);
  std::unique_ptr<llvm::TargetMachine> machine =
      loops::createMachine("nvptx64-nvidia-cuda", architecture.getName(),
                           architecture.hasWarpgroups ? "+ptx80" : "+ptx78", optLevel);
  llvm::LLVMContext context;
  std::unique_ptr<llvm::Module> module =
      loops::translate(&code.getBody()->front(), context, *machine);
  loops::linkBitcode(*module, library);
  inlineIntoKernels(*module);
  loops::optimize(*module, *machine, optLevel, /*unroll=*/true);
  return loops::emitFile(*module, *machine, llvm::CodeGenFileType::AssemblyFile);
}

} // namespace kiln::cuda
