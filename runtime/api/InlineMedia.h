// Lets a row carry its picture or its recording as a `data:` URL, in place of a path.
#pragma once

#include "runtime/tasks/Task.h"

namespace kiln {

bool isDataUrl(std::string_view text);

/// `task.prepare`, for a row of this kind that may hold such a URL.
Request prepareWithMedia(Task &task, InputKind kind, nlohmann::json &row, std::string_view where);

} // namespace kiln
