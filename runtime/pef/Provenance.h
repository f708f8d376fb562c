// Reads the flags and decisions that an artifact records.
#pragma once

#include "runtime/base/Json.h"
#include "runtime/pef/Program.h"

#include <set>

namespace kiln {

Json recordedValue(const pef::SettingT &setting);

/// Null if there is no such setting.
Json recordedValue(const pef::Tables<pef::SettingT> &settings, std::string_view key);

/// The command-line arguments for a value: one for each element of an array, or else one.
std::vector<std::string> toArguments(const Json &value);

/// The precisions that the modules use: "fp32", "bf16".
std::set<std::string> precisionsIn(const pef::ProvenanceT &provenance);

/// Modules that have equal settings and differ only in their layer's number.
struct ModuleGroup {
  /// As a rule would name them: "bert.encoder.layer.{0..10}.output".
  std::string pattern;
  const pef::ModuleSettingsT *first;
};

/// In the model's order. With `byOrigin`, settings are equal only if their origins are too.
std::vector<ModuleGroup> groupModules(const pef::ProvenanceT &provenance, bool byOrigin);

} // namespace kiln
