// The CPUs that one artifact has code for, and the layouts in which they share its weights.
#pragma once

#include "compiler/backend/cpu/Target.h"

namespace kiln::cpu {

/// Resolves a value of --target into its variants, the fastest first. `elements` are the types that
/// the model multiplies besides fp32, which decide what instruction sets are worth a variant.
/// Throws for an unknown name.
std::vector<Target> resolveVariants(llvm::StringRef list,
                                    llvm::ArrayRef<MicrokernelElement> elements);

} // namespace kiln::cpu
