// Rejects run-time flags that conflict with what was fixed when the artifact was compiled.
#pragma once

#include <filesystem>

namespace kiln {

class CommandLine;

/// Throws if a flag conflicts with the artifact. The error includes the compile command that would
/// produce a matching artifact.
void rejectConflictingFlags(const CommandLine &line, const std::filesystem::path &artifact);

} // namespace kiln
