// Rebuilds the `kiln compile` command that made an artifact, so that errors can suggest a fix.
#pragma once

#include "runtime/pef/Program.h"

#include <optional>
#include <string>
#include <vector>

namespace kiln {

struct FlagChange {
  /// The canonical name, without dashes.
  std::string flag;
  /// As typed on a command line, or nothing to drop the flag.
  std::optional<std::string> value;
};

/// A shell-quoted command with Provenance.flags after `changes`. A flag whose JSON value is `true`
/// stands alone, and one whose value is an array is repeated.
std::string compileCommand(const pef::ProgramT &program,
                           const std::vector<FlagChange> &changes = {});

} // namespace kiln
