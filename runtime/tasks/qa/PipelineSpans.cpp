// Ranks every span of each window, and merges the best of all windows by their text.
#include "runtime/tasks/qa/PipelineSpans.h"

#include "runtime/io/tokenizer/Unicode.h"
#include "runtime/io/tokenizer/Utf8.h"
#include "runtime/tasks/Scores.h"

#include <map>

namespace kiln {
namespace {

struct TokenSpan {
  uint32_t first, last;
  float probability;
};

/// The softmax of one column over the context and the window's first token.
std::vector<float> softmaxInWindow(const Window &window, std::span<const float> logits,
                                   size_t column) {
  constexpr float maskedLogit = -10000;
  std::vector<float> masked(logits.size() / 2);
  for (size_t token = 0; token < masked.size(); ++token)
    masked[token] =
        token == 0 || window.isContext(token) ? logits[2 * token + column] : maskedLogit;
  return softmax(masked);
}

std::vector<TokenSpan> topSpans(const Window &window, std::span<const float> starts,
                                std::span<const float> ends, size_t maxLength, size_t count) {
  std::vector<TokenSpan> spans;
  for (uint32_t first = window.contextStart; window.isContext(first); ++first)
    for (uint32_t last = first; window.isContext(last) && last - first < maxLength; ++last)
      spans.push_back({first, last, starts[first] * ends[last]});
  count = std::min(count, spans.size());
  std::ranges::partial_sort(spans, spans.begin() + count, {}, [](const TokenSpan &span) {
    return std::tuple(-span.probability, span.first, span.last);
  });
  spans.resize(count);
  return spans;
}

void expandToWords(TokenSpan &span, const Window &window) {
  const std::vector<Token> &tokens = window.encoding.tokens;
  while (window.isContext(span.first - 1) && tokens[span.first - 1].word == tokens[span.first].word)
    --span.first;
  while (window.isContext(span.last + 1) && tokens[span.last + 1].word == tokens[span.last].word)
    ++span.last;
}

} // namespace

SpanChoice choosePipelineSpans(std::span<const Window> windows, Outputs logits,
                               std::string_view context, const AnswerOptions &options,
                               bool alignToWords) {
  // Aligning to words creates duplicate spans, so the pipeline then takes more from each window.
  size_t best = options.nBestSize, perWindow = alignToWords ? 2 * best + 10 : best;
  std::vector<Span> ranked;
  std::map<std::string, size_t> indexOfText;
  Span null{.probability = 1};
  for (size_t i = 0; i < windows.size(); ++i) {
    const Window &window = windows[i];
    requireFinite(logits[i]);
    std::vector<float> starts = softmaxInWindow(window, logits[i], 0);
    std::vector<float> ends = softmaxInWindow(window, logits[i], 1);
    null.probability = std::min(null.probability, starts[0] * ends[0]);
    for (TokenSpan found : topSpans(window, starts, ends, options.maxAnswerLength, perWindow)) {
      if (alignToWords)
        expandToWords(found, window);
      Span span{window.encoding.tokens[found.first].begin, window.encoding.tokens[found.last].end};
      auto [known, isNew] = indexOfText.emplace(
          lowerCase(sliceCodePoints(context, span.begin, span.end)), ranked.size());
      if (isNew)
        ranked.push_back(span);
      ranked[known->second].probability += found.probability;
    }
  }
  if (options.version2WithNegative)
    ranked.push_back(null);
  std::ranges::sort(ranked, {}, [](const Span &span) {
    return std::tuple(-span.probability, span.begin, span.end);
  });
  ranked.resize(std::clamp<size_t>(ranked.size(), 1, best));
  return {std::move(ranked)};
}

} // namespace kiln
