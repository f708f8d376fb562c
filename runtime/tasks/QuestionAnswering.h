// Extractive question answering, with or without the choice of "no answer".
#pragma once

#include "runtime/tasks/Task.h"

namespace kiln {

std::unique_ptr<Task> createQuestionAnswering(const LoadedModel &model, const RunOptions &options);

} // namespace kiln
