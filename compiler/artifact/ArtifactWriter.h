// Writes .pef files.
#pragma once

#include "runtime/pef/Program.h"

#include <filesystem>
#include <map>
#include <span>
#include <string>

namespace kiln {

struct ArtifactSegments {
  /// The ELF image.
  std::span<const std::byte> code;
  /// Program.weights_bytes bytes for each tensor rank, or nothing for --no-weights.
  std::vector<std::span<const std::byte>> weights;
  /// The contents of each File segment, by name.
  std::map<std::string, std::string> files;
};

/// Verifies `program`, replaces its segment table, and writes the file whole or not at all. The
/// same inputs give the same bytes. Returns the size of the file.
uint64_t writeArtifact(const std::filesystem::path &path, pef::ProgramT &program,
                       const ArtifactSegments &segments);

} // namespace kiln
