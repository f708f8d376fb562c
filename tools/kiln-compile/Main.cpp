// The program behind `kiln compile`, kept separate from `kiln` so that running an artifact needs no
// LLVM.
#include "compiler/pipeline/ArtifactCache.h"
#include "compiler/pipeline/Compile.h"
#include "runtime/base/Error.h"
#include "tools/flags/CompileFlags.h"
#include "tools/flags/FileUse.h"

#include <csignal>
#include <cstdlib>

using namespace kiln;

int main(int argc, char **argv) {
  std::signal(SIGINT, [](int) { std::_Exit(static_cast<int>(ExitStatus::Interrupted)); });
  return runReportingErrors([&] {
    CommandLine line(Command::Compile, std::vector<std::string>(argv + 1, argv + argc));
    if (line.wantsHelp()) {
      fmt::print("{}", helpFor(Command::Compile));
      return ExitStatus::Success;
    }
    CompileOptions options = compileOptionsFrom(line);
    rejectOverlappingFiles(line, Command::Compile);
    line.reportUnusedFlags();
    CompileSettings settings = resolveSettings(options);
    if (settings.cache)
      fmt::print("{}\n", compileIntoCache(std::move(settings)).string());
    else
      compile(std::move(settings));
    return ExitStatus::Success;
  });
}
