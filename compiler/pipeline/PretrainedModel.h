// A model of `transformers`, with its task, its tokenizer or processor, and its checkpoint.
#pragma once

#include "compiler/pipeline/CompileSettings.h"
#include "compiler/pipeline/Model.h"

namespace kiln {

/// Chooses the task and the labels, from the training data where necessary, and defines the model.
std::unique_ptr<Model> openPretrainedModel(const CompileSettings &settings);

/// Opens every file that a compile would read, so that the hub's record lists them. Returns a
/// description with all that the files' contents do not determine, such as labels from a directory.
std::unique_ptr<pef::ModelT> resolvePretrainedFiles(const CompileSettings &settings);

} // namespace kiln
