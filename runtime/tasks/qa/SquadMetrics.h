// Exact match and F1, as the official SQuAD 1.1 and 2.0 scripts compute them.
#pragma once

#include "runtime/io/data/Questions.h"
#include "runtime/tasks/Task.h"

namespace kiln {

struct PredictedAnswer {
  std::string_view text;
  std::span<const GoldAnswer> gold;
  float nullOdds = 0;
};

/// The words that are compared: in lower case, without ASCII punctuation and English articles.
std::vector<std::u32string> normalizeAnswer(std::string_view text);

/// `exact_match` and `f1`, in percent.
std::vector<Metric> squadMetrics(std::span<const PredictedAnswer> predictions);

/// Also `exact`, `total`, the `HasAns_` and `NoAns_` parts, and the best thresholds of `nullOdds`.
std::vector<Metric> squadV2Metrics(std::span<const PredictedAnswer> predictions);

} // namespace kiln
