// The tables of settings, which drive reading, resolving and recording.
#pragma once

#include "compiler/decisions/Decisions.h"
#include "compiler/decisions/LocatedJson.h"

#include <algorithm>

namespace kiln {

/// What a default may depend on.
struct DefaultSources {
  const DecisionSettings &flags;
  const ModelOutline &outline;
  /// The settings of the table's earlier rows, already overridden by the files.
  const ProgramDecisions &program;
  /// Empty for a setting of the program.
  std::string_view path;
};

/// A row of a table. `Owner` is the struct that holds the setting's Decision.
template <typename Owner>
struct Setting {
  /// The key in a rule, or the section and key: "compiler.unpad".
  std::string name;
  /// The ops that have this setting; empty if all have.
  std::vector<OpKind> kinds;
  bool trainingOnly = false;
  Json schema;

  std::function<void(Owner &, const DefaultSources &)> assignDefault;
  /// Checks a value in a file, and returns a function that assigns it as a stated decision.
  std::function<std::function<void(Owner &)>(const LocatedJson &)> read;
  /// Records a value that the compiler chose, and its reason.
  std::function<void(Owner &, const Json &, std::string_view reason)> resolve;
  std::function<Decision<Json>(const Owner &)> write;

  bool appliesTo(OpKind kind) const {
    return kinds.empty() || std::find(kinds.begin(), kinds.end(), kind) != kinds.end();
  }
};

std::span<const Setting<ProgramDecisions>> programSettings();
std::span<const Setting<OpDecisions>> opSettings();

/// In the order of OpKind.
std::span<const std::string> opKindNames();

} // namespace kiln
