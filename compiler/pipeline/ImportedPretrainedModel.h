// A model of `transformers` whose graph and weights come from PyTorch, and whose task, tokenizer
// and processor come from its directory.
#pragma once

#include "compiler/pipeline/PretrainedModel.h"

namespace kiln {

/// Imports --exported_program, or else runs the exporter and imports what it writes.
std::unique_ptr<Model> importPretrainedModel(Sources sources, Config config,
                                             const CompileSettings &settings);

/// Like `resolvePretrainedFiles`. It neither exports nor imports the model.
std::unique_ptr<pef::ModelT> resolveImportedFiles(const Sources &sources, Config config,
                                                  const CompileSettings &settings);

} // namespace kiln
