// Masked and causal language models, which train and are judged on a corpus.
#pragma once

#include "runtime/tasks/Task.h"

namespace kiln {

std::unique_ptr<Task> createLanguageModelling(const LoadedModel &model, const RunOptions &options);

} // namespace kiln
