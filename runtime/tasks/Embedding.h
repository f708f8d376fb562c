// Feature extraction: a vector for each text.
#pragma once

#include "runtime/tasks/Task.h"

namespace kiln {

std::unique_ptr<Task> createEmbedding(const LoadedModel &model, const RunOptions &options);

} // namespace kiln
