// The CUDA back end: from a plan's kernels to `gpu` functions, library calls, and their launches.
#pragma once

#include "dialects/plan/Plan.h"
#include "runtime/pef/Program.h"

namespace kiln::cuda {

/// The alignment of every buffer. cuBLASLt chooses its algorithms on this assumption.
constexpr int64_t bufferAlignment = 256;

/// Returns a module that holds one `gpu.module`. `program` has the plan's tables; its kernels and
/// launches are replaced with the GPU's, of which one plan kernel may need several.
mlir::OwningOpRef<mlir::ModuleOp> emitKernels(mlir::ModuleOp plan, pef::ProgramT &program,
                                              int capability);

} // namespace kiln::cuda
