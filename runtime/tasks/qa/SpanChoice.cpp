// `run_qa.py` pairs the best starts with the best ends in each window, and ranks the pairs of all
// windows. The pipeline ranks every span of each window, and merges the best by their text.
#include "runtime/tasks/qa/SpanChoice.h"

#include "runtime/base/Error.h"

#include <cmath>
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

} // namespace kiln
