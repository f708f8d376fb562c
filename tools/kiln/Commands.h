// The bodies of the commands of `kiln`.
#pragma once

#include "runtime/base/Error.h"

#include <filesystem>

namespace kiln {

class CommandLine;

ExitStatus runCommand(const CommandLine &line);
ExitStatus inspectCommand(const CommandLine &line);
ExitStatus verifyCommand(const CommandLine &line);
ExitStatus tokenizeCommand(const CommandLine &line);

/// The value of -p, which must be given.
std::filesystem::path artifactPath(const CommandLine &line);

/// Writes to standard output. A failure is an error, unless the reader has merely left.
void printResult(std::string_view text);

} // namespace kiln
