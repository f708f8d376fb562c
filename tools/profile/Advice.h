// Changes that a profile's figures speak for, each with the decisions or the flag that makes it.
#pragma once

#include "tools/profile/Findings.h"

#include <nlohmann/json.hpp>

namespace kiln {

using OrderedJson = nlohmann::ordered_json;

struct Advice {
  enum Effect {
    /// Results stay the same, but for the order of sums.
    SameResults,
    ChangesRounding,
    ChangesTraining,
  };

  std::string title;
  /// The figures behind it.
  std::string reason;
  /// The most that it could save, as a share of the step. Zero for advice about memory.
  double saving = 0;
  /// A decision file without its version, or null.
  OrderedJson decisions;
  /// What to type, if no decision does it.
  std::string command;
  Effect effect = SameResults;
};

/// The greatest saving first. Less than the default is within the noise of most machines.
std::vector<Advice> adviseOn(const ProfileResult &result, double minSaving = 0.02);

/// To compute the products in this precision, whether or not that looks faster.
Advice adviseOnPrecision(const ProfileResult &result, const std::string &precision);

/// To compile with this token budget. Its saving is predicted, and may be negative.
Advice adviseOnTokenBudget(const ProfileResult &result, size_t tokenBudget);

/// `{"rules": [...]}`, with a rule that gives each pattern the setting.
OrderedJson rulesWithSetting(std::span<const std::string> patterns, const std::string &key,
                             const OrderedJson &value);

/// The rows of the measured batch, had it been one call.
size_t rowsOfBatch(const ProfileResult &result);

} // namespace kiln
