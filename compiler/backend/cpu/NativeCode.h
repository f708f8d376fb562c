// Turns the LLVM dialect into an ELF image, with LLVM and lld in this process.
#pragma once

#include "compiler/backend/cpu/Target.h"

#include "llvm/ADT/StringMap.h"

namespace kiln::cpu {

/// A shared object that imports nothing and needs no relocation.
struct Image {
  std::string bytes;
  /// The virtual address of each function.
  llvm::StringMap<uint64_t> addresses;
  /// The CPU features that its code needs.
  std::vector<std::string> features;
};

/// Optimizes and compiles `code`, and links it with the microkernels that it calls.
Image compileImage(mlir::ModuleOp code, const Target &target, int optLevel);

} // namespace kiln::cpu
