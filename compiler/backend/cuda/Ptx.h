// Lowers `gpu` functions through NVVM to PTX.
#pragma once

#include "compiler/backend/cuda/Backend.h"

#include "mlir/IR/BuiltinOps.h"

namespace kiln::cuda {

/// Leaves only the LLVM and NVVM dialects in the module's `gpu.module`.
mlir::LogicalResult lowerToNvvm(mlir::ModuleOp code);

/// The hand-written kernels, as bitcode.
llvm::StringRef getDeviceLibrary();

/// The text of a PTX module for `architecture`, with `library` inlined.
std::string compilePtx(mlir::ModuleOp code, llvm::StringRef library, Architecture architecture,
                       int optLevel);

} // namespace kiln::cuda
