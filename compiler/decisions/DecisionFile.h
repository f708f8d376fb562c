// One decision file, read and checked as far as it can be without a model.
#pragma once

#include "compiler/decisions/Pattern.h"
#include "compiler/decisions/Settings.h"

#include <span>
#include <string_view>

namespace kiln {

constexpr uint64_t maxDecisionFileBytes = 1 << 20;
constexpr size_t maxDecisionRules = 4096;

/// A setting with the value that a file gives it.
template <typename Owner>
struct Statement {
  const Setting<Owner> *setting;
  std::function<void(Owner &)> apply;
  std::string where;
};

struct DecisionRule {
  Pattern match;
  /// The "file:line" of `match`.
  std::string where;
  std::optional<OpKind> op;
  std::optional<Phase> phase;
  std::vector<Statement<OpDecisions>> statements;
};

struct DecisionFile {
  std::vector<Statement<ProgramDecisions>> statements;
  std::vector<DecisionRule> rules;

  /// `name` stands for the file in errors and origins.
  static DecisionFile parse(std::string_view text, std::string_view name);

  /// Reads the file at `path` or, if there is none, the shipped file of that name.
  static DecisionFile open(const std::string &path);
};

struct ShippedFile {
  std::string_view name;
  std::string_view text;
};

/// The files of human_decisions/compiler_configs, which the build embeds in the compiler.
std::span<const ShippedFile> shippedDecisionFiles();

} // namespace kiln
