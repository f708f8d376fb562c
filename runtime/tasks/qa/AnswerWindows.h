// The training features of `run_qa.py`: every window of every question, with the answer's place.
#pragma once

#include "runtime/engine/Examples.h"
#include "runtime/io/data/Questions.h"
#include "runtime/tasks/qa/Windows.h"

namespace kiln {

/// The indices of the answer's first and last token. For an answer that the window does not hold
/// whole, or for none, both are that of the window's first token.
std::vector<int32_t> locateAnswer(const Window &window, std::span<const GoldAnswer> answers);

/// Keeps the tokens of each context once, and cuts a window out when it is asked for.
class AnswerWindows final : public TrainingSet {
public:
  /// Adds a question whose answers are at their offsets.
  void add(Windows windows, std::vector<GoldAnswer> answers);

  size_t size() const override { return firstWindows.back(); }
  Example example(size_t index, uint64_t epoch, uint64_t seed) const override;

private:
  std::vector<std::pair<Windows, std::vector<GoldAnswer>>> questions;
  /// The index of each question's first window, and then the number of windows.
  std::vector<size_t> firstWindows = {0};
};

} // namespace kiln
