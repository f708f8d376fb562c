// Derives tuning advice from a profile. Each item has the decision file or flag that applies it.
#pragma once

#include "tools/profile/ProfileResult.h"

#include <nlohmann/json.hpp>

namespace kiln {

using OrderedJson = nlohmann::ordered_json;

struct Advice {
  enum Effect {
    /// The results are the same, except for the order of summation.
    SameResults,
    ChangesRounding,
    ChangesTraining,
  };

  std::string title;
  /// The measurements that support the advice.
  std::string reason;
  /// An upper bound on the saving, as a fraction of the step time. Zero for advice about memory.
  double saving = 0;
  /// The contents of a decision file, without its "version" key. May be null.
  OrderedJson decisions;
  /// The flags or command to use if there is no decision for this change.
  std::string command;
  Effect effect = SameResults;
};

/// Returns the advice in order of decreasing saving. A saving below the default threshold is within
/// the timing noise of most machines.
std::vector<Advice> adviseOn(const ProfileResult &result, double minSaving = 0.02);

/// Proposes running the matmuls in `precision`, even if that is not expected to be faster.
Advice adviseOnPrecision(const ProfileResult &result, const std::string &precision);

/// Proposes compiling with `tokenBudget`. The predicted saving may be negative.
Advice adviseOnTokenBudget(const ProfileResult &result, size_t tokenBudget);

/// Returns `{"rules": [...]}`, with one rule per pattern that sets `key` to `value`.
OrderedJson rulesWithSetting(std::span<const std::string> patterns, const std::string &key,
                             const OrderedJson &value);

/// The number of token rows that the measured batch would have as a single call.
size_t rowsOfBatch(const ProfileResult &result);

} // namespace kiln
