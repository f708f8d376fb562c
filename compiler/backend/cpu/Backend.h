// The CPU back end: turns a plan's kernels into loop nests that call the microkernels.
#pragma once

#include "compiler/backend/cpu/Target.h"
#include "dialects/plan/Plan.h"

namespace kiln::cpu {

struct KernelCode {
  /// A function for each kernel, in the `scf`, `arith`, `math` and `vector` dialects.
  mlir::OwningOpRef<mlir::ModuleOp> module;
  /// The scratch memory that each thread needs: the maximum over all kernels.
  int64_t scratchBytes = 0;
};

/// Builds the loop nests of the plan's kernels for this CPU.
KernelCode emitKernels(mlir::ModuleOp plan, const Target &target);

} // namespace kiln::cpu
