// Drives LLVM's optimiser and code generator, and lld.
#include "compiler/backend/cpu/NativeCode.h"

#include "compiler/backend/cpu/Tiles.h"
#include "runtime/base/Error.h"
#include "runtime/base/Files.h"

#include "lld/Common/Driver.h"
#include "mlir/Target/LLVMIR/Dialect/Builtin/BuiltinToLLVMIRTranslation.h"
#include "mlir/Target/LLVMIR/Dialect/LLVMIR/LLVMToLLVMIRTranslation.h"
#include "mlir/Target/LLVMIR/Export.h"
#include "llvm/Bitcode/BitcodeReader.h"
#include "llvm/IR/LegacyPassManager.h"
#include "llvm/Linker/Linker.h"
#include "llvm/MC/TargetRegistry.h"
#include "llvm/Object/ELFObjectFile.h"
#include "llvm/Passes/PassBuilder.h"
#include "llvm/Support/FileUtilities.h"
#include "llvm/Support/TargetSelect.h"
#include "llvm/Target/TargetMachine.h"

LLD_HAS_DRIVER(elf)

namespace kiln::cpu {

template <typename T>
static T unwrap(llvm::Expected<T> expected, std::string_view activity) {
  if (!expected)
    throw failure("cannot {}: {}", activity, llvm::toString(expected.takeError()));
  return std::move(*expected);
}

static std::unique_ptr<llvm::TargetMachine> createMachine(const Target &target, int optLevel) {
  llvm::InitializeAllTargets();
  llvm::InitializeAllTargetMCs();
  llvm::InitializeAllAsmPrinters();
  llvm::Triple triple(target.architecture + "-unknown-linux-gnu");
  std::string error;
  const llvm::Target *backend = llvm::TargetRegistry::lookupTarget(triple, error);
  if (!backend)
    throw failure("this LLVM cannot generate code for {}: {}", target.architecture, error);

  // The baseline processor plus the listed features, so that the list is all that the code needs.
  auto features = llvm::map_range(target.features, [](const std::string &f) { return "+" + f; });
  return std::unique_ptr<llvm::TargetMachine>(backend->createTargetMachine(
      triple, triple.isX86() ? "x86-64" : "generic", llvm::join(llvm::to_vector(features), ","), {},
      llvm::Reloc::PIC_, {}, *llvm::CodeGenOpt::getLevel(std::max(optLevel, 1))));
}

static void linkTiles(llvm::Module &module, const Target &target) {
  for (llvm::ArrayRef<uint8_t> bitcode : target.tiles.bitcode) {
    llvm::MemoryBufferRef buffer(llvm::toStringRef(bitcode), "tiles");
    auto tiles = unwrap(llvm::parseBitcodeFile(buffer, module.getContext()), "read the tiles");
    if (llvm::Linker::linkModules(module, std::move(tiles)))
      throw failure("cannot link the register tiles");
  }
  for (llvm::Function &function : module) {
    if (function.isDeclaration())
      continue;
    function.setAttributes({});
    function.addFnAttr("tune-cpu", target.tuning);
    // There is no memcpy to call and nothing to unwind.
    function.addFnAttr("no-builtins");
    function.addFnAttr(llvm::Attribute::NoUnwind);
    if (function.getName().starts_with(tilePrefix)) {
      function.setLinkage(llvm::GlobalValue::InternalLinkage);
      function.addFnAttr(llvm::Attribute::AlwaysInline);
    }
  }
}

static void optimize(llvm::Module &module, llvm::TargetMachine &machine, int optLevel) {
  // The loops are already vectorised and blocked.
  llvm::PipelineTuningOptions tuning;
  tuning.LoopVectorization = tuning.SLPVectorization = tuning.LoopUnrolling = false;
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

static std::string createTemporaryFile(llvm::StringRef suffix) {
  llvm::SmallString<128> path;
  if (std::error_code error = llvm::sys::fs::createTemporaryFile("kiln", suffix, path))
    throw failure("cannot create a temporary file: {}. Check TMPDIR", error.message());
  return path.str().str();
}

static std::string link(llvm::StringRef object) {
  std::string objectPath = createTemporaryFile("o");
  llvm::FileRemover objectRemover(objectPath);
  std::string imagePath = createTemporaryFile("so");
  llvm::FileRemover imageRemover(imagePath);
  writeFile(objectPath, object);

  std::string messages;
  llvm::raw_string_ostream stream(messages);
  lld::Result result =
      lld::lldMain({"ld.lld", "-shared", "--no-undefined", "--strip-all", "-z", "norelro",
                    "--threads=1", objectPath.c_str(), "-o", imagePath.c_str()},
                   stream, stream, {{lld::Gnu, &lld::elf::link}});
  if (result.retCode != 0)
    throw failure("cannot link the generated code: {}", messages);
  return readFile(imagePath, "linked code", std::numeric_limits<uint32_t>::max());
}

Image compileImage(mlir::ModuleOp code, const Target &target, int optLevel) {
  mlir::registerBuiltinDialectTranslation(*code.getContext());
  mlir::registerLLVMDialectTranslation(*code.getContext());
  llvm::LLVMContext context;
  std::unique_ptr<llvm::Module> module = mlir::translateModuleToLLVMIR(code, context, "kiln");
  if (!module)
    throw failure("cannot translate the generated code to LLVM IR");
  std::unique_ptr<llvm::TargetMachine> machine = createMachine(target, optLevel);
  module->setTargetTriple(machine->getTargetTriple());
  module->setDataLayout(machine->createDataLayout());
  linkTiles(*module, target);
  optimize(*module, *machine, optLevel);

  llvm::SmallString<0> object;
  llvm::raw_svector_ostream stream(object);
  llvm::legacy::PassManager codegen;
  machine->addPassesToEmitFile(codegen, stream, nullptr, llvm::CodeGenFileType::ObjectFile);
  codegen.run(*module);

  Image image{link(object)};
  auto elf =
      unwrap(llvm::object::ELF64LEObjectFile::create({image.bytes, "image"}), "read the image");
  for (llvm::object::ELFSymbolRef symbol : elf.getDynamicSymbolIterators())
    image.addresses[unwrap(symbol.getName(), "read a symbol")] =
        unwrap(symbol.getAddress(), "read a symbol");
  return image;
}

} // namespace kiln::cpu
