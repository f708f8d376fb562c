// Resolves the flags to the file, and the part of it, used for training, validation or prediction.
#pragma once

#include "runtime/tasks/Task.h"

namespace kiln {

DataSource trainingSource(const Task &task, const RunOptions &options);

DataSource validationSource(const Task &task, const RunOptions &options);

DataSource testSource(const Task &task, const RunOptions &options);

} // namespace kiln
