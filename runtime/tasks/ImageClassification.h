// Classifies images.
#pragma once

#include "runtime/tasks/Task.h"

namespace kiln {

std::unique_ptr<Task> createImageClassification(const LoadedModel &model,
                                                const RunOptions &options);

} // namespace kiln
