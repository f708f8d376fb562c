// Asks the compiler what memory a CPU artifact's model would take on a GPU.
#pragma once

#include "runtime/pef/Artifact.h"

namespace kiln {

/// The same model, with the same frozen and recomputed modules, compiled for a GPU in 16 bits and
/// without weights. Null, with a warning, if the compiler is missing or refuses. A GPU without bf16
/// is older than sm_80, and so has no fused attention either.
std::unique_ptr<Artifact> compileGpuPlan(const Artifact &artifact, bool hasBf16);

} // namespace kiln
