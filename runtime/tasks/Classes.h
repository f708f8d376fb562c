// What the outputs of a classifier stand for in one run.
#pragma once

#include "runtime/hub/ModelFolder.h"
#include "runtime/pef/Program.h"
#include "runtime/tasks/RunOptions.h"

namespace kiln {

struct Classes {
  std::vector<std::string> names;
  /// As `problem_type` spells it, or empty.
  std::string problem;
};

/// The artifact's, unless a bound checkpoint names its own. Where nobody has named them, or a
/// checkpoint's do not serve, they are those of the training file. None for other tasks.
Classes chooseClasses(const pef::ProgramT &program, const std::optional<ModelFolder> &checkpoint,
                      const RunOptions &options);

} // namespace kiln
