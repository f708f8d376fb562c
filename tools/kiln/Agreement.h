// Checks the flags of `kiln run` that a compile has already fixed.
#pragma once

#include <filesystem>

namespace kiln {

class CommandLine;

/// Throws, with the compile command that would serve, if such a flag contradicts the artifact.
void rejectConflictingFlags(const CommandLine &line, const std::filesystem::path &artifact);

} // namespace kiln
