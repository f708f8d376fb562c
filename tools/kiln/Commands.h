// The subcommands of `kiln`, and the flag parsing and output functions that they share.
#pragma once

#include "runtime/base/Error.h"

#include <filesystem>
#include <span>
#include <vector>

namespace kiln {

class CommandLine;
struct RunOptions;

// Commands that may have to launch other ranks also take `args`, the command line after the program
// name.
ExitStatus runCommand(const CommandLine &line, std::span<const std::string> args);
ExitStatus inspectCommand(const CommandLine &line);
ExitStatus verifyCommand(const CommandLine &line, std::span<const std::string> args);
ExitStatus tokenizeCommand(const CommandLine &line);
ExitStatus serveCommand(const CommandLine &line);
ExitStatus profileCommand(const CommandLine &line, std::span<const std::string> args);
ExitStatus tuneCommand(const CommandLine &line);
ExitStatus cacheCommand(const CommandLine &line);

/// Reads every option of `kiln run` except the artifact path.
RunOptions runOptionsFrom(const CommandLine &line);

/// Splits a flag's comma-separated value.
std::vector<std::string> listOfFlag(const CommandLine &line, std::string_view flag);

/// Returns the value of -p, and throws if it is missing.
std::filesystem::path artifactPath(const CommandLine &line);

/// Writes to standard output. Throws on any write error except a closed pipe.
void printResult(std::string_view text);

} // namespace kiln
