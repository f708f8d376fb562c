// Predicts the most likely tokens for each mask in a line.
#pragma once

#include "runtime/tasks/Task.h"

namespace kiln {

class MaskFiller {
public:
  /// The model must outlive the filler.
  MaskFiller(const TaskModel &model, const RunOptions &options);

  /// The model must have a mask token, and the filler must outlive the result.
  Request makeRequest(Sequence sequence) const;

private:
  std::string rankTokens(std::span<const float> logits, const Sequence &sequence,
                         size_t mask) const;

  const TaskModel &model;
  size_t count;
  bool returnsSequences;
  /// The candidate tokens. Empty means the whole vocabulary.
  std::vector<int32_t> targets;
};

} // namespace kiln
