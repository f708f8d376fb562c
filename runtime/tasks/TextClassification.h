// Classes or scores for a text or a pair of texts.
#pragma once

#include "runtime/tasks/Task.h"

namespace kiln {

std::unique_ptr<Task> createTextClassification(const LoadedModel &model, const RunOptions &options);

} // namespace kiln
