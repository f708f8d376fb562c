// Which part of which file the flags choose for training, for validation and for prediction.
#pragma once

#include "runtime/tasks/Task.h"

namespace kiln {

DataSource trainingSource(const Task &task, const RunOptions &options);

DataSource validationSource(const Task &task, const RunOptions &options);

DataSource testSource(const Task &task, const RunOptions &options);

} // namespace kiln
