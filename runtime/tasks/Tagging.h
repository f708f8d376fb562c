// Token classification: a tag for each word, and the entities that the tags make.
#pragma once

#include "runtime/tasks/Task.h"

namespace kiln {

std::unique_ptr<Task> createTagging(const LoadedModel &model, const RunOptions &options);

} // namespace kiln
