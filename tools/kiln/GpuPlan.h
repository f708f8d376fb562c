// Asks the compiler what memory a CPU artifact's model would take on a GPU.
#pragma once

#include "runtime/pef/Artifact.h"

namespace kiln {

/// Compiles the artifact's model for a GPU, in 16 bits and without weights, to get its memory plan.
/// The same modules are frozen and recomputed. Warns and returns null if the compiler is missing or
/// fails. A GPU without bf16 is older than sm_80, so it has no fused attention either. The config
/// stored in the artifact replaces the checkpoint, which may no longer exist.
std::unique_ptr<Artifact> compileGpuPlan(const Artifact &artifact, bool hasBf16);

} // namespace kiln
