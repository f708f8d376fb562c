// "balanced" follows scikit-learn's `compute_class_weight`.
#include "runtime/train/ClassWeights.h"

#include "runtime/base/Error.h"
#include "runtime/io/data/Cells.h"
#include "runtime/io/data/Columns.h"

#include <fmt/ranges.h>

#include <numeric>

namespace kiln {

/// A class that no example has keeps the weight 1, and does not count.
static std::vector<float> balanceClasses(size_t classes, const TrainingSet &examples) {
  std::vector<double> counts(classes);
  for (size_t index = 0; index < examples.size(); ++index)
    for (int32_t label : examples.example(index, /*epoch=*/0, /*seed=*/0).labels)
      if (label != ignoredLabel)
        ++counts[label];
  double mean = std::reduce(counts.begin(), counts.end()) /
                static_cast<double>(classes - std::ranges::count(counts, 0));
  std::vector<float> weights;
  weights.reserve(classes);
  for (double count : counts)
    weights.push_back(count > 0 ? static_cast<float>(mean / count) : 1);
  return weights;
}

std::vector<float> resolveClassWeights(std::span<const std::string> given, const pef::ModelT &model,
                                       std::span<const std::string> names,
                                       const TrainingSet &examples) {
  constexpr double maxWeight = 1e9;
  if (given.empty())
    return {};
  if (names.empty() || model.label_kind == LabelKind::Targets)
    throw badInput(
        "--class_weights needs one class for each text, image or word, which {} does not "
        "have; drop the flag",
        names.empty() ? model.task : model.problem_type);
  std::vector<float> weights;
  if (given.size() == 1 && given.front() == "balanced")
    weights = balanceClasses(names.size(), examples);
  for (const std::string &text : given)
    if (std::optional<double> weight = parseNumber(text); weight >= 0 && weight <= maxWeight)
      weights.push_back(static_cast<float>(*weight));
  bool isComplete = given.size() == 1 || given.size() == names.size();
  if (!isComplete || weights.size() != names.size() || std::ranges::max(weights) == 0)
    throw badInput("--class_weights takes `balanced`, or a weight from 0 up for each of the {} "
                   "classes {}, and not all of them 0",
                   names.size(), quoteNames(names));
  inform(fmt::format("the classes {} weigh {:.4g}", quoteNames(names), fmt::join(weights, ", ")));
  return weights;
}

} // namespace kiln
