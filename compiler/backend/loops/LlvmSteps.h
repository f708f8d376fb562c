// The steps from loops to machine code that all back ends share.
#pragma once

#include "runtime/base/Error.h"

#include "mlir/IR/BuiltinOps.h"
#include "llvm/IR/Module.h"
#include "llvm/Target/TargetMachine.h"

namespace kiln::loops {

template <typename T>
T unwrap(llvm::Expected<T> expected, std::string_view activity) {
  if (!expected)
    throw failure("cannot {}: {}", activity, llvm::toString(expected.takeError()));
  return std::move(*expected);
}

/// Converts the `func`, `scf`, `arith`, `math` and `vector` dialects to the LLVM dialect.
mlir::LogicalResult lowerToLlvm(mlir::ModuleOp code);

std::unique_ptr<llvm::TargetMachine> createMachine(llvm::StringRef triple, llvm::StringRef cpu,
                                                   llvm::StringRef features, int optLevel);

std::unique_ptr<llvm::Module> translate(mlir::Operation *code, llvm::LLVMContext &context,
                                        llvm::TargetMachine &machine);

/// Adds the hand-written functions that the module calls.
void linkBitcode(llvm::Module &module, llvm::StringRef bitcode);

void optimize(llvm::Module &module, llvm::TargetMachine &machine, int optLevel, bool unroll);

std::string emitFile(llvm::Module &module, llvm::TargetMachine &machine,
                     llvm::CodeGenFileType type);

} // namespace kiln::loops
