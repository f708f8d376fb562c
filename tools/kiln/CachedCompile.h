// Lets a command take a model in place of an artifact.
#pragma once

#include "tools/flags/CommandLine.h"

#include <filesystem>

namespace kiln {

/// KILN_CACHE, or else the user's usual place for caches.
std::filesystem::path getCacheDirectory();

/// If the line names no artifact, compiles its model into the cache, and replaces the flags that
/// only the compile needed with -p.
void compileUnlessGiven(CommandLine &line);

} // namespace kiln
