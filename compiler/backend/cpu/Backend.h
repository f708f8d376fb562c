// The CPU back end: from a plan's kernels to loops around the register tiles.
#pragma once

#include "compiler/backend/cpu/Target.h"
#include "dialects/plan/Plan.h"

namespace kiln::cpu {

struct KernelCode {
  /// A function for each kernel, in the `scf`, `arith`, `math` and `vector` dialects.
  mlir::OwningOpRef<mlir::ModuleOp> module;
  /// The most that any of them needs for each thread.
  int64_t scratchBytes = 0;
};

/// Builds the loop nests of the plan's kernels, in the plan's layouts and for this processor.
KernelCode emitKernels(mlir::ModuleOp plan, const Target &target);

} // namespace kiln::cpu
