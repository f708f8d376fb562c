// Normalizes, ranks and formats scores.
#include "runtime/tasks/Scores.h"

#include "runtime/base/Error.h"

#include <algorithm>
#include <cmath>
#include <numeric>

namespace kiln {

void requireFinite(std::span<const float> outputs) {
  if (!std::ranges::all_of(outputs, [](float value) { return std::isfinite(value); }))
    throw failure("the model produced a value that is not a finite number; check its weights");
}

double logSumExp(std::span<const float> logits) {
  double peak = std::ranges::max(logits), sum = 0;
  for (float logit : logits)
    sum += std::exp(logit - peak);
  return peak + std::log(sum);
}

double crossEntropy(std::span<const float> logits, size_t label, double smoothing) {
  double mean =
      std::accumulate(logits.begin(), logits.end(), 0.0) / static_cast<double>(logits.size());
  return logSumExp(logits) - (1 - smoothing) * logits[label] - smoothing * mean;
}

std::vector<float> softmax(std::span<const float> logits) {
  double total = logSumExp(logits);
  std::vector<float> probabilities;
  probabilities.reserve(logits.size());
  for (float logit : logits)
    probabilities.push_back(static_cast<float>(std::exp(logit - total)));
  return probabilities;
}

float sigmoid(float logit) { return static_cast<float>(1 / (1 + std::exp(-double{logit}))); }

double cosine(std::span<const float> left, std::span<const float> right) {
  auto dot = [](std::span<const float> a, std::span<const float> b) {
    return std::inner_product(a.begin(), a.end(), b.begin(), 0.0);
  };
  double lengths = std::sqrt(dot(left, left) * dot(right, right));
  return lengths > 0 ? dot(left, right) / lengths : 0;
}

size_t indexOfBest(std::span<const float> scores) {
  return std::ranges::max_element(scores) - scores.begin();
}

std::vector<size_t> rankScores(std::span<const float> scores, size_t count) {
  std::vector<size_t> indices(scores.size());
  std::iota(indices.begin(), indices.end(), 0);
  count = std::min(count, indices.size());
  std::ranges::partial_sort(indices, indices.begin() + count, {},
                            [&](size_t index) { return std::pair(-scores[index], index); });
  indices.resize(count);
  return indices;
}

std::string floatJson(float value) {
  std::string text = fmt::to_string(value);
  return text.find_first_of(".e") == std::string::npos ? text + ".0" : text;
}

std::string floatsJson(std::span<const float> values) {
  std::string text = "[";
  for (float value : values)
    text.append(text.size() > 1 ? ", " : "").append(floatJson(value));
  return text + "]";
}

std::string matrixJson(std::span<const float> values, size_t width) {
  std::string text;
  for (size_t first = 0; first + width <= values.size(); first += width)
    text += (first > 0 ? ", " : "") + floatsJson(values.subspan(first, width));
  return "[" + text + "]";
}

} // namespace kiln
