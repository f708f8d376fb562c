// What a kernel computes and reads, for the costs that an artifact records.
#pragma once

#include "dialects/plan/Plan.h"
#include "runtime/pef/Program.h"

namespace kiln {

struct KernelWork {
  /// With every row space full.
  double flops = 0;
  /// Its row spaces are positions among the kernel's own, which each launch translates.
  pef::WorkT work;
};

KernelWork measureKernel(plan::KernelOp kernel);

/// The kernel's work as one launch does it. `spaces` are the program's indices of that launch's
/// row spaces, in the order of its call.
pef::WorkT getLaunchWork(const KernelWork &kernel, plan::LaunchOp launch,
                         llvm::ArrayRef<int32_t> spaces);

} // namespace kiln
