// A loaded model as a task sees it: checked against the run's flags, and with the names of its
// classes.
#pragma once

#include "runtime/engine/LoadedModel.h"
#include "runtime/tasks/RunOptions.h"

namespace kiln {

struct Classes {
  std::vector<std::string> names;
  /// As `problem_type` spells it, or empty.
  std::string problem;
  pef::ScoreFunction scoreFunction = pef::ScoreFunction::ByProblem;
};

/// Throws, with the compile command that would work, for a flag that contradicts the artifact. It
/// is cheap, so call it before loading the model.
void requireMatchingFlags(const pef::ProgramT &program, const RunOptions &options);

class TaskModel : public LoadedModel {
public:
  /// As for LoadedModel. Also throws unless the model's output has the width that its task reads.
  TaskModel(const Artifact &artifact, const RunOptions &options, bool withTokenizer);

  /// A classifier's classes are those of its description. If they have only placeholder names, or
  /// come from another checkpoint, the training data may replace them.
  const Classes &classes() const { return chosenClasses; }

private:
  Classes chosenClasses;
};

/// --prompt, or else the model's default prompt.
std::string choosePrompt(const TaskModel &model, const RunOptions &options);

/// The artifact's compile command, with this run's training data and the flags that read it.
std::string compileCommandWithData(const pef::ProgramT &program, const RunOptions &options,
                                   bool keepsLabelCount = false);

} // namespace kiln
