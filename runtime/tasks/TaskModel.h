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

  /// The prompts of a sentence-transformers model, ordered by name.
  const std::vector<std::unique_ptr<pef::NamedPromptT>> &prompts() const { return text().prompts; }
  /// Throws a BadInput that lists the known names.
  const std::string &promptNamed(std::string_view name) const;
  /// These two are empty if the model has none.
  const std::string &defaultPromptName() const { return text().default_prompt_name; }
  const std::string &similarityFunction() const { return text().similarity_function; }
  /// How many leading dimensions of an embedding to keep by default. It may exceed their number.
  std::optional<uint32_t> truncateDim() const {
    return text().truncate_dim > 0 ? std::optional(text().truncate_dim) : std::nullopt;
  }
  /// The truncation lengths of sentence-transformers' `encode_query` and `encode_document`.
  /// --max_seq_length replaces both, but can only lower that of a multi-vector model's queries.
  uint32_t queryLength() const { return queryLimit; }
  uint32_t documentLength() const { return maxSeqLength(); }

  /// For an embedder, runs jobs whose output is the encoder's hidden state for each token.
  Forward &hiddenStates() { return plainForward(); }
  size_t hiddenSize() const;

private:
  const pef::TextInputT &text() const { return *description().text; }

  Classes chosenClasses;
  uint32_t queryLimit;
};

/// --prompt or --prompt_name, or else the model's default prompt.
std::string choosePrompt(const TaskModel &model, const RunOptions &options);

/// The artifact's compile command, with this run's training data and the flags that read it.
std::string compileCommandWithData(const pef::ProgramT &program, const RunOptions &options,
                                   bool keepsLabelCount = false);

} // namespace kiln
