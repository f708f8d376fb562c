// The driver: what `kiln compile` does.
#pragma once

#include "compiler/frontend/Model.h"
#include "compiler/pipeline/CompileSettings.h"

namespace kiln {

/// Chooses the task and the labels, from the training data where necessary, and has the front end
/// define the model.
Model defineModel(const Sources &sources, const CompileSettings &settings);

/// Writes the artifact and prints its summary. Throws kiln::Error.
void compile(CompileSettings settings);

} // namespace kiln
