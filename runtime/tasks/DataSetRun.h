// `kiln run --do_eval` and `--do_predict`.
#pragma once

#include "runtime/tasks/Task.h"

namespace kiln {

class Forward;

/// Reads every file before it runs any, prints the metrics, and fills --output_dir at the end.
void runDataSets(Task &task, Forward &forward, const RunOptions &options);

} // namespace kiln
