// Presents an imported model to the heads of the tasks.
#pragma once

#include "compiler/frontend/Tasks.h"
#include "compiler/import/ImportedModel.h"

namespace kiln {

/// The names of the outputs that a task reads, among those of `signature`. Throws if one is
/// missing.
std::vector<std::string> findTaskOutputs(const pef::SignatureT &signature,
                                         const CompiledTask &task);

/// Completes an encoder whose `encode` gives the task's outputs, and whose heads are the identity.
/// `labels` is the number of a classifier's labels. Throws if the model does not suit the task.
void defineImportedEncoder(Encoder &encoder, std::shared_ptr<const ImportedModel> imported,
                           const CompiledTask &task, int64_t labels);

} // namespace kiln
