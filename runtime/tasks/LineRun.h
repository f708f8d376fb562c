// `kiln run --input`: an answer for each row, as a line of JSON or as a row of a matrix.
#pragma once

#include "runtime/tasks/Task.h"

namespace kiln {

/// Runs `kiln run --input`, which answers each row. An --output named *.npy gets a matrix, and any
/// other gets JSON lines.
void runLines(Task &task, InputKind kind, TaskModel &model, const RunOptions &options);

} // namespace kiln
