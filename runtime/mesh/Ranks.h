// Runs a command as the ranks that its artifact was compiled for.
#pragma once

#include "runtime/base/Error.h"
#include "runtime/mesh/Resources.h"
#include "runtime/mesh/World.h"

#include <filesystem>

namespace kiln {

/// Runs a command's whole body. On any rank but the first, all output is dropped, except an error
/// that rank 0 does not meet too.
ExitStatus withRankOutput(const std::function<ExitStatus()> &body);

struct MeshCommand {
  std::filesystem::path artifact;
  Resources resources;
  /// The command line after the program's name.
  std::span<const std::string> arguments;
  /// What the ranks must agree on beside the artifact. All must give as many.
  std::function<std::vector<Fingerprint>()> fingerprints;
  /// The work of rank 0. The world is null if the artifact is for one rank.
  std::function<ExitStatus(World *)> lead;
};

/// Leads, follows, or first starts the ranks, as the artifact and this process's launcher require.
ExitStatus runOnMesh(const MeshCommand &command);

} // namespace kiln
