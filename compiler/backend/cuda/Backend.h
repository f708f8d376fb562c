// The CUDA back end: from a plan's kernels to `gpu` functions, library calls, and their launches.
#pragma once

#include "dialects/plan/Plan.h"
#include "runtime/pef/Program.h"

namespace kiln::cuda {

/// The alignment of every buffer. cuBLASLt chooses its algorithms on this assumption.
constexpr int64_t bufferAlignment = 256;

struct Architecture {
  /// For example "sm_80" or "sm_90a".
  std::string getName() const {
    return "sm_" + std::to_string(capability) + (hasWarpgroups ? "a" : "");
  }

  /// The compute capability, for example 80.
  int capability;
  /// Whether the code uses `wgmma`, which later GPUs lack.
  bool hasWarpgroups = false;
};

/// Returns a module that holds one `gpu.module`. `program` has the plan's tables; its kernels and
/// launches are replaced with the GPU's, of which one plan kernel may need several.
mlir::OwningOpRef<mlir::ModuleOp> emitKernels(mlir::ModuleOp plan, pef::ProgramT &program,
                                              Architecture architecture);

} // namespace kiln::cuda
