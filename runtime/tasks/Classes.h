// What the outputs of a classifier stand for in one run.
#pragma once

#include "runtime/pef/Program.h"
#include "runtime/tasks/RunOptions.h"

namespace kiln {

struct Classes {
  std::vector<std::string> names;
  /// As `problem_type` spells it, or empty.
  std::string problem;
  pef::ScoreFunction scoreFunction = pef::ScoreFunction::ByProblem;
};

/// Those of the description. Where nobody has named them, or a
/// checkpoint's do not serve, they are those of the training file. None for other tasks.
Classes chooseClasses(const pef::ProgramT &program, const pef::ModelT &described,
                      const RunOptions &options);

/// The artifact's compile command, with this run's training data and the flags that read it.
std::string compileCommandWithData(const pef::ProgramT &program, const RunOptions &options,
                                   bool keepsLabelCount = false);

} // namespace kiln
