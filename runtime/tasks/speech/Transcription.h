// Speech recognition with Whisper's decoder.
#pragma once

#include "runtime/tasks/Task.h"

namespace kiln {

std::unique_ptr<Task> createTranscription(const TaskModel &model, const RunOptions &options);

} // namespace kiln
