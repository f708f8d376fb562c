// Runs a command on the number of ranks that its artifact was compiled for.
#pragma once

#include "runtime/base/Error.h"
#include "runtime/mesh/World.h"

#include <filesystem>

namespace kiln {

/// Runs a command's whole body. On ranks other than 0 all output is discarded, except for an error
/// that rank 0 does not hit too.
ExitStatus withRankOutput(const std::function<ExitStatus()> &body);

struct MeshCommand {
  std::filesystem::path artifact;
  Resources resources;
  /// The command line after the program's name.
  std::span<const std::string> arguments;
  /// What must match across ranks, besides the artifact. Every rank must return the same number.
  std::function<std::vector<Fingerprint>()> fingerprints;
  /// The work of rank 0. The world is null for a single-rank artifact.
  std::function<ExitStatus(World *)> runLeader;
};

/// Runs this process as rank 0, as a worker or as the launcher of the ranks, depending on the
/// artifact and on how the process was started.
ExitStatus runOnMesh(const MeshCommand &command);

} // namespace kiln
