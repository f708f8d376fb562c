// A loaded model as a task sees it: checked against the run's flags, and with its class names.
#pragma once

#include "runtime/engine/LoadedModel.h"
#include "runtime/tasks/RunOptions.h"

namespace kiln {

struct Classes {
  std::vector<std::string> names;
  /// The config's `problem_type`, or empty.
  std::string problem;
  pef::ScoreFunction scoreFunction = pef::ScoreFunction::ByProblem;
  double labelSmoothing = 0;
};

/// Throws, with the compile command that would work, for a flag that contradicts the artifact. It
/// is cheap, so call it before loading the model.
void requireMatchingFlags(const pef::ProgramT &program, const RunOptions &options);

class TaskModel : public LoadedModel {
public:
  /// Like LoadedModel's constructor, but also throws if the output width does not match the task.
  TaskModel(const Artifact &artifact, const RunOptions &options, bool withTokenizer);

  /// A classifier's classes come from its description. The training data's labels may replace them
  /// if they are placeholders or come from another checkpoint.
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
