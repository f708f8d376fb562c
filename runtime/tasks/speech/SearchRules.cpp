// Follows the length limits and the logits processors of Whisper's `generate`.
#include "runtime/tasks/speech/SearchRules.h"

#include <algorithm>
#include <cmath>

namespace kiln {

static constexpr float forbidden = -INFINITY;

LogitsProcessor::LogitsProcessor(const GenerationConfig &config, Window window, size_t positions)
    : config(config), hasTimestamps(window.hasTimestamps) {
  size_t prompt = window.promptLength;
  auto afterPrompt = [&](size_t length) { return length - std::min(length, prompt); };
  minText = config.minNewTokens.value_or(afterPrompt(config.minLength));
  // `generate` raises max_length by the prompt's length, and does so again for each window.
  size_t raised = config.maxLength + (window.index + 1) * std::min(prompt, positions / 2 - 1);
  maxText = std::min(config.maxNewTokens.value_or(afterPrompt(raised)), afterPrompt(positions));
}

/// Text starts with a timestamp. After that, timestamps come in pairs (an end and a start) and
/// never decrease.
void LogitsProcessor::applyTimestampRules(std::span<float> scores,
                                          std::span<const int32_t> text) const {
  int32_t firstTime = config.firstTimestamp();
  std::span<float> words = scores.first(firstTime), times = scores.subspan(firstTime);
  auto isTime = [&](int32_t token) { return token >= firstTime; };
  scores[*config.noTimestamps] = forbidden;
  bool followsTime = !text.empty() && isTime(text.back());
  bool endsSegment = followsTime && text.size() > 1 && !isTime(text[text.size() - 2]);
  if (followsTime)
    std::ranges::fill(endsSegment ? scores.first(config.end) : times, forbidden);
  if (auto last = std::find_if(text.rbegin(), text.rend(), isTime); last != text.rend())
    std::ranges::fill(times.first(*last - firstTime + !endsSegment), forbidden);
  if (text.empty()) {
    std::ranges::fill(words, forbidden);
    std::ranges::fill(times.subspan(std::min(config.latestFirstTimestamp + 1, times.size())),
                      forbidden);
  }
  // A timestamp's probability is spread over many adjacent tokens, so a timestamp is forced if
  // their total probability exceeds that of the best text token.
  float bestWord = std::ranges::max(words);
  double odds = 0;
  for (float score : times)
    odds += std::exp(double{score} - bestWord);
  if (odds > 1)
    std::ranges::fill(words, forbidden);
}

void LogitsProcessor::apply(std::span<float> scores, std::span<const int32_t> text) const {
  if (text.size() < minText)
    scores[config.end] = forbidden;
  for (int32_t token : config.suppressed)
    scores[token] = forbidden;
  for (int32_t token : text.empty() ? config.suppressedFirst : std::span<const int32_t>())
    scores[token] = forbidden;
  if (hasTimestamps)
    applyTimestampRules(scores, text);
}

} // namespace kiln
