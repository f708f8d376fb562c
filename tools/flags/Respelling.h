// Rewrites a command line in the one spelling that the parser knows.
#pragma once

#include "tools/flags/Flag.h"

#include <set>

namespace kiln {

struct RespeltWords {
  /// Each flag by its canonical name and followed by one value, a switch too.
  std::vector<std::string> words;
  std::set<const Flag *> flags;
};

/// Throws for a flag that `command` does not accept, or that lacks its value.
RespeltWords respell(Command command, std::span<const std::string> words);

} // namespace kiln
