// From a model's output to the numbers of an answer.
#pragma once

#include <span>
#include <string>
#include <vector>

namespace kiln {

/// Throws if the model has given a value that is infinite or NaN.
void requireFinite(std::span<const float> outputs);

/// The log of the sum of the exponentials.
double logSumExp(std::span<const float> logits);

/// Each logit's share of the softmax.
std::vector<float> sharesOf(std::span<const float> logits);

/// Of equals, the first.
size_t indexOfBest(std::span<const float> scores);

/// The indices of up to `count` scores, best first.
std::vector<size_t> rankScores(std::span<const float> scores, size_t count);

/// As JSON, with the fewest digits that give the same fp32 back.
std::string floatJson(float value);
std::string floatsJson(std::span<const float> values);

} // namespace kiln
