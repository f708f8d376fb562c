// `run_qa.py` pairs the best starts with the best ends in each window, and ranks the pairs of all
// windows. The pipeline ranks every span of each window, and merges the best by their text.
#include "runtime/tasks/qa/SpanChoice.h"

#include "runtime/base/Error.h"
#include "runtime/io/tokenizer/Unicode.h"
#include "runtime/io/tokenizer/Utf8.h"
#include "runtime/tasks/Scores.h"

#include <cmath>
#include <map>
#include <numeric>

namespace kiln {

/// The tokens with the `count` highest logits in one column, best first. The question's tokens are
/// ranked too, and dropped afterwards. Ties go to the later token.
static std::vector<uint32_t> bestContextTokens(const Window &window, std::span<const float> logits,
                                               size_t column, size_t count) {
  std::vector<uint32_t> tokens(logits.size() / 2);
  std::iota(tokens.begin(), tokens.end(), 0);
  count = std::min(count, tokens.size());
  std::ranges::partial_sort(tokens, tokens.begin() + count, std::greater(), [&](size_t token) {
    return std::pair(logits[2 * token + column], token);
  });
  tokens.resize(count);
  std::erase_if(tokens, [&](uint32_t token) { return !window.isContext(token); });
  return tokens;
}

/// Keeps `ranked` sorted and no longer than `limit`. Ties go to the earlier span.
static void rankSpan(std::vector<Span> &ranked, const Span &span, size_t limit) {
  if (ranked.size() == limit && span.score() <= ranked.back().score())
    return;
  ranked.insert(std::ranges::upper_bound(ranked, span.score(), std::greater(), &Span::score), span);
  ranked.resize(std::min(ranked.size(), limit));
}

static void rankSpansOf(const Window &window, std::span<const float> logits,
                        const AnswerOptions &options, std::vector<Span> &ranked) {
  if (!std::ranges::all_of(logits, [](float logit) { return std::isfinite(logit); }))
    throw failure("the model produced a logit that is not a finite number; check its weights");
  const std::vector<Token> &tokens = window.encoding.tokens;
  std::vector<uint32_t> ends = bestContextTokens(window, logits, 1, options.nBestSize);
  for (size_t start : bestContextTokens(window, logits, 0, options.nBestSize))
    for (size_t end : ends)
      if (end >= start && end - start < options.maxAnswerLength)
        rankSpan(ranked,
                 {tokens[start].begin, tokens[end].end, logits[2 * start], logits[2 * end + 1]},
                 options.nBestSize);
}

static void assignProbabilities(std::span<Span> ranked) {
  double sum = 0;
  for (const Span &span : ranked)
    sum += std::exp(span.score() - ranked.front().score());
  for (Span &span : ranked)
    span.probability = std::exp(span.score() - ranked.front().score()) / sum;
}

static void applyNullThreshold(SpanChoice &choice, const Span &null, double threshold) {
  std::vector<Span> &ranked = choice.ranked;
  auto best = std::ranges::find_if_not(ranked, &Span::isEmpty);
  bool found = best != ranked.end();
  choice.nullOdds = found ? null.score() - best->startLogit - best->endLogit : null.score();
  if (!found || choice.nullOdds > threshold)
    best = std::ranges::find_if(ranked, &Span::isEmpty);
  choice.chosen = best - ranked.begin();
}

SpanChoice chooseSpans(std::span<const Window> windows, Outputs logits,
                       const AnswerOptions &options) {
  SpanChoice choice;
  // There is no answer only if every window says so, so the lowest null score counts.
  std::optional<Span> null;
  for (size_t i = 0; i < windows.size(); ++i) {
    rankSpansOf(windows[i], logits[i], options, choice.ranked);
    Span first{0, 0, logits[i][0], logits[i][1]};
    if (!null || first.score() < null->score())
      null = first;
  }
  if (options.version2WithNegative) {
    // "No answer" replaces the last of the n best if it scores higher, and is appended otherwise.
    size_t count = choice.ranked.size();
    bool displaces =
        count > 1 && count == options.nBestSize && null->score() > choice.ranked.back().score();
    rankSpan(choice.ranked, *null, displaces ? count : count + 1);
    applyNullThreshold(choice, *null, options.nullScoreDiffThreshold);
  }
  assignProbabilities(choice.ranked);
  if (choice.ranked.empty())
    choice.ranked.emplace_back();
  return choice;
}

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
