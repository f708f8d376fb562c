// Reads and writes a classifier's labels in config.json.
#pragma once

#include <nlohmann/json_fwd.hpp>

#include <span>
#include <string>
#include <vector>

namespace kiln {

constexpr size_t maxLabels = 1 << 20;

// The values of `problem_type`.
constexpr const char *singleLabelProblem = "single_label_classification";
constexpr const char *multiLabelProblem = "multi_label_classification";
constexpr const char *regressionProblem = "regression";

/// LABEL_0, LABEL_1 and so on: the default names that `transformers` gives to labels.
std::vector<std::string> placeholderLabels(size_t count);
bool arePlaceholders(std::span<const std::string> names);

/// Reads `id2label`. If `num_labels` gives a different count, returns that many placeholders, and
/// if the config has neither key, two. `source` names the config in errors.
std::vector<std::string> readLabelNames(const nlohmann::json &config, std::string_view source);

/// Returns one of the values above, or "" if the config does not set it.
std::string readProblemType(const nlohmann::json &config, std::string_view source);

void writeLabelNames(nlohmann::json &config, std::span<const std::string> names);

} // namespace kiln
