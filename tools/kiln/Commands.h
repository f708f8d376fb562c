// The bodies of the commands of `kiln`.
#pragma once

#include "runtime/base/Error.h"

#include <filesystem>
#include <span>
#include <vector>

namespace kiln {

class CommandLine;
struct RunOptions;

// A command that may have to start other ranks also takes the words that follow the program's name.
ExitStatus runCommand(const CommandLine &line, std::span<const std::string> args);
ExitStatus inspectCommand(const CommandLine &line);
ExitStatus verifyCommand(const CommandLine &line, std::span<const std::string> args);
ExitStatus tokenizeCommand(const CommandLine &line);
ExitStatus serveCommand(const CommandLine &line);
ExitStatus profileCommand(const CommandLine &line, std::span<const std::string> args);
ExitStatus tuneCommand(const CommandLine &line);

/// All of `run`'s options but the artifact.
RunOptions runOptionsFrom(const CommandLine &line);

/// A flag's values between commas.
std::vector<std::string> listOfFlag(const CommandLine &line, std::string_view flag);

/// The value of -p, which must be given.
std::filesystem::path artifactPath(const CommandLine &line);

/// Writes to standard output. A failure is an error, unless the reader has merely left.
void printResult(std::string_view text);

} // namespace kiln
