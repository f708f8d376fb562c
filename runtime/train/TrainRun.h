// The implementation of `kiln run --do_train`.
#pragma once

#include "runtime/base/Error.h"
#include "runtime/tasks/RunOptions.h"
#include "runtime/train/TrainOptions.h"

namespace kiln {

/// Trains on a data set, and then evaluates and predicts if asked to, or trains on the one batch of
/// --input_tensors. Handles SIGINT, SIGTERM and SIGPIPE for the whole process.
ExitStatus runTraining(RunOptions run, TrainOptions options);

} // namespace kiln
