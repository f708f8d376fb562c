// Compiles the generated code with LLVM, and links it to the microkernels with lld.
#include "compiler/backend/cpu/NativeCode.h"

#include "compiler/backend/loops/LlvmSteps.h"
#include "runtime/base/Files.h"
#include "runtime/base/OutputFile.h"

#include "lld/Common/Driver.h"
#include "llvm/Object/ELFObjectFile.h"
#include "llvm/Support/FileUtilities.h"

#include <deque>

LLD_HAS_DRIVER(elf)

namespace kiln::cpu {

using loops::unwrap;

static std::unique_ptr<llvm::TargetMachine> createMachine(const Target &target, int optLevel) {
  // Start from the baseline CPU, so that the code needs no feature beyond those listed.
  auto features = llvm::map_to_vector(target.getGeneralFeatures(),
                                      [](const std::string &name) { return "+" + name; });
  return loops::createMachine(target.architecture + "-unknown-linux-gnu",
                              target.architecture == "x86_64" ? "x86-64" : "generic",
                              llvm::join(features, ","), optLevel);
}

static void setAttributes(llvm::Module &module, const Target &target) {
  for (llvm::Function &function : module) {
    if (function.isIntrinsic())
      continue;
    function.addFnAttr(llvm::Attribute::NoUnwind);
    if (function.isDeclaration()) {
      function.setVisibility(llvm::GlobalValue::HiddenVisibility);
      continue;
    }
    function.addFnAttr("tune-cpu", target.tuning);
    // The image imports nothing, so LLVM must not turn loops into calls of memcpy.
    function.addFnAttr("no-builtins");
  }
}

static std::string createTemporaryFile(llvm::StringRef suffix) {
  llvm::SmallString<128> path;
  if (std::error_code error = llvm::sys::fs::createTemporaryFile("kiln", suffix, path))
    throw failure("cannot create a temporary file: {}. Check TMPDIR", error.message());
  return path.str().str();
}

static std::string link(llvm::ArrayRef<llvm::StringRef> objects) {
  std::deque<llvm::FileRemover> removers;
  std::vector<std::string> paths;
  for (llvm::StringRef object : objects) {
    removers.emplace_back(paths.emplace_back(createTemporaryFile("o")));
    writeFile(paths.back(), object);
  }
  std::string imagePath = createTemporaryFile("so");
  removers.emplace_back(imagePath);
  std::vector<const char *> words{"ld.lld",        "-shared",     "--no-undefined",
                                  "--gc-sections", "--strip-all", "-znorelro",
                                  "--threads=1",   "-o",          imagePath.c_str()};
  for (const std::string &path : paths)
    words.push_back(path.c_str());

  std::string messages;
  llvm::raw_string_ostream stream(messages);
  lld::Result result = lld::lldMain(words, stream, stream, {{lld::Gnu, &lld::elf::link}});
  if (result.retCode != 0)
    throw failure("cannot link the generated code: {}", messages);
  return readFile(imagePath, "linked code", std::numeric_limits<uint32_t>::max());
}

Image compileImage(mlir::ModuleOp code, const Target &target, int optLevel) {
  llvm::LLVMContext context;
  std::unique_ptr<llvm::TargetMachine> machine = createMachine(target, optLevel);
  std::unique_ptr<llvm::Module> module = loops::translate(code, context, *machine);
  setAttributes(*module, target);
  loops::optimize(*module, *machine, optLevel, /*unroll=*/false);

  auto isCalled = [&](llvm::StringRef symbol) { return module->getFunction(symbol) != nullptr; };
  std::string generated = loops::emitFile(*module, *machine, llvm::CodeGenFileType::ObjectFile);
  llvm::SetVector<llvm::StringRef> objects;
  objects.insert(generated);
  for (const Microkernel &microkernel : target.microkernels.kernels)
    if (isCalled(microkernel.getSymbol()))
      objects.insert(llvm::toStringRef(microkernel.objectFile));

  Image image{.bytes = link(objects.getArrayRef()), .features = target.getNeededFeatures(isCalled)};
  auto elf =
      unwrap(llvm::object::ELF64LEObjectFile::create({image.bytes, "image"}), "read the image");
  for (llvm::object::ELFSymbolRef symbol : elf.getDynamicSymbolIterators())
    image.addresses[unwrap(symbol.getName(), "read a symbol")] =
        unwrap(symbol.getAddress(), "read a symbol");
  return image;
}

} // namespace kiln::cpu
