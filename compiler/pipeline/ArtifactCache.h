// A directory of artifacts, each named by a hash of everything that it was compiled from.
#pragma once

#include "compiler/pipeline/CompileSettings.h"

namespace kiln {

/// Returns the cached artifact for these settings, and compiles it first if it is missing or
/// damaged. If several processes want it, one compiles while the others wait.
std::filesystem::path compileIntoCache(CompileSettings settings);

} // namespace kiln
