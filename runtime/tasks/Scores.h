// Turns a model's outputs into scores, and formats them.
#pragma once

#include <span>
#include <string>
#include <vector>

namespace kiln {

/// Throws if any output is infinite or NaN.
void requireFinite(std::span<const float> outputs);

/// The log of the sum of the exponentials.
double logSumExp(std::span<const float> logits);

/// With label smoothing as in PyTorch.
double crossEntropy(std::span<const float> logits, size_t label, double smoothing);

std::vector<float> softmax(std::span<const float> logits);

float sigmoid(float logit);

/// Zero if either vector is zero.
double cosine(std::span<const float> left, std::span<const float> right);

/// The argmax. Ties go to the first index.
size_t indexOfBest(std::span<const float> scores);

/// The indices of up to `count` scores, best first.
std::vector<size_t> rankScores(std::span<const float> scores, size_t count);

/// Formats as JSON, with the fewest digits that round-trip the fp32 value.
std::string floatJson(float value);
std::string floatsJson(std::span<const float> values);
/// A list of rows of `width` values each.
std::string matrixJson(std::span<const float> values, size_t width);

} // namespace kiln
