// Lets `kiln run`, `kiln verify` and `kiln profile` run as one rank of a mesh.
#pragma once

#include "runtime/mesh/Ranks.h"

namespace kiln {

class CommandLine;

Resources resourcesFrom(const CommandLine &line);

/// Launches the ranks that the artifact was compiled for, if necessary, and runs `onRankZero` on
/// rank 0.
ExitStatus runAsRanks(const std::filesystem::path &artifact, const CommandLine &line,
                      std::span<const std::string> args,
                      std::function<ExitStatus(World *)> onRankZero);

} // namespace kiln
