// A classifier's labels, as config.json holds them.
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

/// LABEL_0, LABEL_1 and so on, which stand where nobody has named the labels.
std::vector<std::string> placeholderLabels(size_t count);
bool arePlaceholders(std::span<const std::string> names);

/// From `id2label`, unless `num_labels` gives another count. Two if there is neither. `source`
/// names the config in errors.
std::vector<std::string> readLabelNames(const nlohmann::json &config, std::string_view source);

/// One of the values above, or "" if the config leaves it open.
std::string readProblemType(const nlohmann::json &config, std::string_view source);

void writeLabelNames(nlohmann::json &config, std::span<const std::string> names);

} // namespace kiln
