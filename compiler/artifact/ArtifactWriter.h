// Writes .pef files.
#pragma once

#include "runtime/pef/Program.h"

#include <array>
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

/// A model compiled for one target.
struct Variant {
  pef::ProgramT &program;
  const ArtifactSegments &segments;
};

/// Verifies each program, replaces its segment table, and writes the file atomically. Equal
/// segments are stored once, and the same inputs give the same bytes. Returns the size of the file.
uint64_t writeArtifact(const std::filesystem::path &path, std::span<const Variant> variants);

inline uint64_t writeArtifact(const std::filesystem::path &path, pef::ProgramT &program,
                              const ArtifactSegments &segments) {
  return writeArtifact(path, std::array{Variant{program, segments}});
}

} // namespace kiln
