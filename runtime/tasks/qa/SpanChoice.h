// Chooses answer spans from start and end logits, by the rules of `run_qa.py`.
#pragma once

#include "runtime/engine/Job.h"
#include "runtime/tasks/RunOptions.h"
#include "runtime/tasks/qa/Windows.h"

namespace kiln {

struct Span {
  /// Code points of the context; (0, 0) stands for "no answer".
  uint32_t begin = 0, end = 0;
  float startLogit = 0, endLogit = 0;
  /// The softmax of the scores of the n best.
  float probability = 0;

  float score() const { return startLogit + endLogit; }
  bool isEmpty() const { return begin == end; }
};

struct SpanChoice {
  /// The n best, best first, and "no answer" if it is allowed. With no span to choose, one that is
  /// empty.
  std::vector<Span> ranked;
  /// The answer's index in `ranked`.
  size_t chosen = 0;
  /// Where "no answer" is allowed, its score less the best span's.
  float nullOdds = 0;
};

/// `logits` holds a start and an end logit for each token of each window.
SpanChoice chooseSpans(std::span<const Window> windows, Outputs logits,
                       const AnswerOptions &options);

} // namespace kiln
