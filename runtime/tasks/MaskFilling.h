// Answers a line with the likeliest tokens for each of its masks.
#pragma once

#include "runtime/tasks/Task.h"

namespace kiln {

/// Asks for the `count` likeliest tokens. The model must have a mask token, and outlive the result.
Request fillMasks(const LoadedModel &model, Sequence sequence, size_t count);

} // namespace kiln
