// What `kiln compile` does.
#pragma once

#include "compiler/options/CompileOptions.h"

namespace kiln {

/// Writes the artifact and prints its summary. Throws kiln::Error.
void compile(const CompileOptions &options);

} // namespace kiln
