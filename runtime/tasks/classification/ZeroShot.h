// Zero-shot classification: a classifier that was trained for natural language inference scores
// whether a text entails a hypothesis about each of a row's `candidate_labels`.
#pragma once

#include "runtime/tasks/Task.h"

namespace kiln {

class TextEncoder;

constexpr std::string_view zeroShotTask = "zero-shot-classification";

class ZeroShot {
public:
  ZeroShot(const TaskModel &model, const RunOptions &options);

  /// Whether the artifact or the run is for this task, so that every row must have candidates.
  bool isRequired() const { return required; }

  /// Whether the row has any field of this task.
  static bool isAskedBy(const nlohmann::json &row);

  /// The answer has `labels` and `scores`, best first. This object must outlive the result.
  Request prepare(const nlohmann::json &row, TextEncoder &encoder) const;

private:
  std::vector<float> scoresOf(Outputs logits, bool areIndependent) const;

  bool required, hasEntailment, hasPrompt;
  size_t entailment, contradiction;
  std::optional<uint32_t> topK;
};

} // namespace kiln
