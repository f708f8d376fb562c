// Inlines the register tiles, and links LLVM's object file with lld.
#include "compiler/backend/cpu/NativeCode.h"

#include "compiler/backend/cpu/Tiles.h"
#include "compiler/backend/loops/LlvmSteps.h"
#include "runtime/base/Files.h"

#include "lld/Common/Driver.h"
#include "llvm/Object/ELFObjectFile.h"
#include "llvm/Support/FileUtilities.h"

LLD_HAS_DRIVER(elf)

namespace kiln::cpu {

using loops::unwrap;

static std::unique_ptr<llvm::TargetMachine> createMachine(const Target &target, int optLevel) {
  // The baseline processor plus the listed features, so that the list is all that the code needs.
  auto features = llvm::map_range(target.features, [](const std::string &f) { return "+" + f; });
  return loops::createMachine(target.architecture + "-unknown-linux-gnu",
                              target.architecture == "x86_64" ? "x86-64" : "generic",
                              llvm::join(llvm::to_vector(features), ","), optLevel);
}

static void linkTiles(llvm::Module &module, const Target &target) {
  for (llvm::ArrayRef<uint8_t> bitcode : target.tiles.bitcode)
    loops::linkBitcode(module, llvm::toStringRef(bitcode), /*onlyNeeded=*/false);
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
  llvm::LLVMContext context;
  std::unique_ptr<llvm::TargetMachine> machine = createMachine(target, optLevel);
  std::unique_ptr<llvm::Module> module = loops::translate(code, context, *machine);
  linkTiles(*module, target);
  loops::optimize(*module, *machine, optLevel, /*unroll=*/false);

  Image image{link(loops::emitFile(*module, *machine, llvm::CodeGenFileType::ObjectFile))};
  auto elf =
      unwrap(llvm::object::ELF64LEObjectFile::create({image.bytes, "image"}), "read the image");
  for (llvm::object::ELFSymbolRef symbol : elf.getDynamicSymbolIterators())
    image.addresses[unwrap(symbol.getName(), "read a symbol")] =
        unwrap(symbol.getAddress(), "read a symbol");
  return image;
}

} // namespace kiln::cpu
