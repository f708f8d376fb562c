// Finds an answer among a window's tokens by their offsets.
#include "runtime/tasks/qa/AnswerWindows.h"

#include "runtime/io/tokenizer/Utf8.h"

namespace kiln {

std::vector<int32_t> locateAnswer(const Window &window, std::span<const GoldAnswer> answers) {
  if (answers.empty() || window.contextTokens == 0)
    return {0, 0};
  uint64_t begin = answers.front().start.value_or(0);
  uint64_t end = begin + countCodePoints(answers.front().text);
  const std::vector<Token> &tokens = window.encoding.tokens;
  auto first = static_cast<int32_t>(window.contextStart);
  auto last = first + static_cast<int32_t>(window.contextTokens) - 1;
  if (tokens[first].begin > begin || tokens[last].end < end)
    return {0, 0};

  int32_t start = first, stop = last;
  while (start < last && tokens[start + 1].begin <= begin)
    ++start;
  while (stop > first && tokens[stop - 1].end >= end)
    --stop;
  return {start, stop};
}

void AnswerWindows::add(Windows windows, std::vector<GoldAnswer> answers) {
  firstWindows.push_back(size() + windows.size());
  questions.emplace_back(std::move(windows), std::move(answers));
}

Example AnswerWindows::example(size_t index, uint64_t, uint64_t) const {
  size_t owner = std::ranges::upper_bound(firstWindows, index) - firstWindows.begin() - 1;
  const auto &[windows, answers] = questions[owner];
  Window window = windows[index - firstWindows[owner]];
  return {sequenceOf(window.encoding), locateAnswer(window, answers)};
}

} // namespace kiln
