// Rewrites a command line into the canonical form that the parser expects.
#pragma once

#include "tools/flags/Flag.h"

#include <set>

namespace kiln {

struct NormalizedArguments {
  /// Each flag has its canonical name and is followed by exactly one value, even a boolean flag.
  std::vector<std::string> words;
  std::set<const Flag *> flags;
};

/// Throws for a flag that `command` does not accept, or whose value is missing.
NormalizedArguments normalizeArguments(Command command, std::span<const std::string> words);

} // namespace kiln
