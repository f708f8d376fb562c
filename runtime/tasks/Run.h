// The implementation of `kiln run` for inference.
#pragma once

#include "runtime/base/Error.h"
#include "runtime/tasks/RunOptions.h"

namespace kiln {

class TaskModel;
class SafetensorsFile;

/// The function that a training artifact runs on input tensors that include labels.
using LabelledTensorRun = void (*)(const SafetensorsFile &, TaskModel &, const RunOptions &);

/// Runs an artifact on the one kind of input that `options` gives: data sets, lines or tensors.
/// Checks how the options combine with each other and with the artifact. Handles SIGINT, SIGTERM
/// and SIGPIPE for the whole process.
ExitStatus runInference(const RunOptions &options, LabelledTensorRun withLabels);

} // namespace kiln
