// What `run`, `verify` and `profile` need in order to be one rank of several.
#pragma once

#include "runtime/mesh/Ranks.h"

namespace kiln {

class CommandLine;

Resources resourcesFrom(const CommandLine &line);

/// Runs `onRankZero` on rank 0 of the ranks that the artifact is for, and first starts them if need
/// be.
ExitStatus runAsRanks(const std::filesystem::path &artifact, const CommandLine &line,
                      std::span<const std::string> args,
                      std::function<ExitStatus(World *)> onRankZero);

} // namespace kiln
