// The CPU back end: from a plan's kernels to code in the LLVM dialect.
#pragma once

#include "dialects/plan/Plan.h"

namespace kiln::cpu {

struct KernelCode {
  /// A function for each kernel, in the `scf`, `arith`, `math` and `vector` dialects.
  mlir::OwningOpRef<mlir::ModuleOp> module;
  /// The most that any of them needs for each thread.
  int64_t scratchBytes = 0;
};

/// Builds the loop nests of the plan's kernels.
KernelCode emitKernels(mlir::ModuleOp plan);

mlir::LogicalResult lowerToLlvm(mlir::ModuleOp code);

} // namespace kiln::cpu
