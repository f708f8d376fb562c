// Checks how the flags of `--do_train` combine, and fills in the defaults that depend on others.
#pragma once

#include "runtime/tasks/RunOptions.h"
#include "runtime/train/TrainOptions.h"

#include <span>

namespace kiln {

void resolveTrainOptions(RunOptions &run, TrainOptions &options);

/// Resolves `metricForBestModel` to one of `metrics`, the keys of an evaluation. Does nothing if
/// the run does not track a best checkpoint.
void resolveBestMetric(TrainOptions &options, std::span<const std::string> metrics);

} // namespace kiln
