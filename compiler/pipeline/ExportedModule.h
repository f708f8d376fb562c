// A module that `torch.export` wrote, with no task: tensors in and tensors out.
#pragma once

#include "compiler/pipeline/CompileSettings.h"
#include "compiler/pipeline/Model.h"

namespace kiln {

/// Imports --exported_program. `unpad` is the user's request, which the importer carries out.
std::unique_ptr<Model> importModule(const CompileSettings &settings, const Decision<bool> &unpad);

} // namespace kiln
