// The training features of `run_qa.py`: every window of every question, with the answer's place.
#pragma once

#include "runtime/engine/Examples.h"
#include "runtime/io/data/Questions.h"
#include "runtime/tasks/qa/Windows.h"

namespace kiln {

/// The indices of the answer's first and last token. If there is no answer, or the window does not
/// contain all of it, both point to the window's first token.
std::vector<int32_t> locateAnswer(const Window &window, std::span<const GoldAnswer> answers);

/// The training features of `run_qa.py`: every window of every question, with the answer's
/// position. Each context's tokens are stored once, and a window is built on demand.
class AnswerWindows final : public TrainingSet {
public:
  /// The answers' offsets must already have been checked against the context.
  void add(Windows windows, std::vector<GoldAnswer> answers);

  size_t size() const override { return firstWindows.back(); }
  Example example(size_t index, uint64_t epoch, uint64_t seed) const override;

private:
  std::vector<std::pair<Windows, std::vector<GoldAnswer>>> questions;
  /// The index of each question's first window, followed by the total number of windows.
  std::vector<size_t> firstWindows = {0};
};

} // namespace kiln
