// Which part of which file the flags choose for training and for validation.
#pragma once

#include "runtime/tasks/Task.h"

namespace kiln {

DataSource trainingSource(const Task &task, const RunOptions &options);

DataSource validationSource(const Task &task, const RunOptions &options);

} // namespace kiln
