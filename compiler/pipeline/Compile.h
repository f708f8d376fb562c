// The driver: what `kiln compile` does.
#pragma once

#include "compiler/pipeline/CompileSettings.h"

namespace kiln {

/// Writes the artifact and prints its summary. Throws kiln::Error.
void compile(CompileSettings settings);

} // namespace kiln
