// Chooses answer spans from start and end logits, as `run_qa.py` or the pipeline does.
#pragma once

#include "runtime/engine/Sequence.h"
#include "runtime/tasks/RunOptions.h"
#include "runtime/tasks/qa/Windows.h"

namespace kiln {

struct Span {
  /// Code points of the context; (0, 0) stands for "no answer".
  uint32_t begin = 0, end = 0;
  float startLogit = 0, endLogit = 0;
  /// The softmax over the scores of the n best spans.
  float probability = 0;

  float score() const { return startLogit + endLogit; }
  bool isEmpty() const { return begin == end; }
};

struct SpanChoice {
  /// The n best spans, best first, including "no answer" if it is allowed. If there is no valid
  /// span, this holds a single empty one.
  std::vector<Span> ranked;
  /// The answer's index in `ranked`.
  size_t chosen = 0;
  /// If "no answer" is allowed, its score minus the best span's score.
  float nullOdds = 0;
};

/// Follows `run_qa.py`. `logits` holds a start and an end logit for each token of each window.
SpanChoice chooseSpans(std::span<const Window> windows, Outputs logits,
                       const AnswerOptions &options);

/// Chooses spans as the question-answering pipeline of `transformers` 4.57 does. A span's
/// probability is that of its start times that of its end, within its window. Spans whose texts
/// differ only in case are merged, and their probabilities summed. The result has no logits and no
/// null odds.
SpanChoice choosePipelineSpans(std::span<const Window> windows, Outputs logits,
                               std::string_view context, const AnswerOptions &options,
                               bool alignToWords);

} // namespace kiln
