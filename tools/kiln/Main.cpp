// The entry point of `kiln`: parses the command line and dispatches to the subcommand.
#include "runtime/base/EditDistance.h"
#include "runtime/base/Interrupts.h"
#include "runtime/mesh/Ranks.h"
#include "runtime/pef/Format.h"
#include "tools/flags/CompilerProcess.h"
#include "tools/flags/FileUse.h"
#include "tools/kiln/CachedCompile.h"
#include "tools/kiln/Commands.h"

#include <algorithm>
#include <array>
#include <cerrno>
#include <cstdio>
#include <cstring>

namespace kiln {

constexpr std::string_view overview =
    R"(Kiln compiles transformer models ahead of time and runs them.

Usage: kiln COMMAND [FLAGS]

Commands:
  compile    Compile a checkpoint into an artifact, a .pef file
  run        Run or train a model or an artifact, on lines, a data set or tensors
  serve      Answer requests over HTTP
  inspect    Describe an artifact and the decisions behind it
  verify     Compare an artifact with an unoptimized fp32 build (alias: test)
  profile    Measure and predict time and memory use (alias: measure-performance)
  tune       Autotune compiler decisions and write a decision file
  tokenize   Turn lines of text into token ids and offsets
  cache      List or prune the artifacts that commands have compiled for themselves

Example:
  kiln compile --inference --model_name_or_path distilbert/distilbert-base-cased-distilled-squad -o qa.pef
  echo '{"question": "Who wrote it?", "context": "Ada wrote it in 1843."}' | kiln run -p qa.pef --input -

`kiln COMMAND --help` lists a command's flags, and `kiln --version` prints the version.
)";

void printResult(std::string_view result) {
  std::string text = escapeControls(result);
  bool written =
      std::fwrite(text.data(), 1, text.size(), stdout) == text.size() && std::fflush(stdout) == 0;
  if (!written && errno != EPIPE)
    throw failure("cannot write to standard output: {}", std::strerror(errno));
}

std::filesystem::path artifactPath(const CommandLine &line) {
  if (auto path = line.get<std::string>("p"))
    return *path;
  throw badInput("give the artifact with -p FILE; `kiln compile` makes one");
}

static Command commandNamed(const std::string &name) {
  using enum Command;
  if (name == "test")
    return Verify;
  if (name == "measure-performance")
    return Profile;
  std::vector<std::string> names;
  for (Command command : {Compile, Run, Inspect, Verify, Tokenize, Serve, Profile, Tune, Cache})
    if (names.emplace_back(nameOf(command)) == name)
      return command;
  if (name.starts_with('-'))
    throw badInput("a command must come before the flag {}; see `kiln --help`", name);
  throw badInput("unknown command '{}'; did you mean '{}'? See `kiln --help`", name,
                 closestMatch(name, names));
}

/// Whether the command can run as one rank of a mesh.
static bool runsOnMesh(std::span<const std::string> args) {
  constexpr std::array names{"run", "verify", "test", "profile", "measure-performance"};
  return !args.empty() && std::ranges::count(names, args[0]) > 0;
}

static ExitStatus dispatchCommand(std::span<const std::string> args) {
  if (args.empty())
    throw badInput("no command was given\n\n{}", overview);
  if (args[0] == "--version") {
    printResult(fmt::format("kiln " KILN_VERSION "\nartifact format {}\nLLVM " KILN_LLVM_VERSION
                            "\n",
                            pef::currentFormatVersion));
    return ExitStatus::Success;
  }
  if (args[0] == "--help" || args[0] == "-h" || args[0] == "help") {
    printResult(args.size() > 1 ? helpFor(commandNamed(args[1])) : std::string(overview));
    return ExitStatus::Success;
  }

  Command command = commandNamed(args[0]);
  CommandLine line(command, args.subspan(1));
  if (line.wantsHelp()) {
    printResult(helpFor(command));
    return ExitStatus::Success;
  }
  // The compiler process checks its own input and output paths.
  if (command != Command::Compile)
    rejectOverlappingFiles(line, command);
  if (command == Command::Run || command == Command::Serve || command == Command::Profile ||
      command == Command::Verify)
    compileUnlessGiven(line);
  switch (command) {
  case Command::Compile:
    becomeCompiler(args.subspan(1));
  case Command::Run:
    return runCommand(line, args);
  case Command::Inspect:
    return inspectCommand(line);
  case Command::Verify:
    return verifyCommand(line, args);
  case Command::Tokenize:
    return tokenizeCommand(line);
  case Command::Serve:
    return serveCommand(line);
  case Command::Profile:
    return profileCommand(line, args);
  case Command::Tune:
    return tuneCommand(line);
  case Command::Cache:
    return cacheCommand(line);
  }
  return ExitStatus::Failure;
}

} // namespace kiln

int main(int argc, char **argv) {
  kiln::handleSignals();
  std::vector<std::string> args(argv + 1, argv + argc);
  auto body = [&] { return kiln::dispatchCommand(args); };
  return kiln::runReportingErrors(
      [&] { return kiln::runsOnMesh(args) ? kiln::withRankOutput(body) : body(); });
}
