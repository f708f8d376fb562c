// A directory of artifacts, each named by a hash of all that went into it.
#pragma once

#include "compiler/options/CompileOptions.h"

namespace kiln {

/// The artifact for these options in `options.artifactCache`. It is compiled if it is missing or
/// damaged, by one of the processes that want it while the others wait.
std::filesystem::path compileIntoCache(CompileOptions options);

} // namespace kiln
