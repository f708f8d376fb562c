// Finds the compiler and executes it, with no shell in between.
#include "tools/flags/CompilerProcess.h"

#include "runtime/base/Error.h"
#include "runtime/base/Files.h"

#include <fcntl.h>
#include <spawn.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cerrno>
#include <cstring>
#include <filesystem>
#include <vector>

namespace kiln {

static std::string compilerPath() {
  std::filesystem::path path =
      std::filesystem::read_symlink("/proc/self/exe").replace_filename("kiln-compile");
  if (!std::filesystem::exists(path))
    throw failure(
        "this command needs the compiler, but '{}' is missing; put kiln-compile in the "
        "same directory as kiln, by installing the wheel kiln in place of kiln-runtime, or "
        "the Debian package kiln-compiler",
        path.string());
  return path;
}

static std::vector<char *> argumentVector(const std::string &program,
                                          std::span<const std::string> arguments) {
  std::vector<char *> pointers{const_cast<char *>(program.c_str())};
  for (const std::string &argument : arguments)
    pointers.push_back(const_cast<char *>(argument.c_str()));
  pointers.push_back(nullptr);
  return pointers;
}

void becomeCompiler(std::span<const std::string> arguments) {
  std::string program = compilerPath();
  ::execv(program.c_str(), argumentVector(program, arguments).data());
  throw failure("cannot execute '{}': {}", program, std::strerror(errno));
}

static int runCompiler(std::span<const std::string> arguments, int output,
                       const std::string &messages) {
  std::string program = compilerPath();
  std::vector<char *> pointers = argumentVector(program, arguments);
  posix_spawn_file_actions_t actions;
  ::posix_spawn_file_actions_init(&actions);
  ::posix_spawn_file_actions_adddup2(&actions, output, STDOUT_FILENO);
  if (!messages.empty())
    ::posix_spawn_file_actions_addopen(&actions, STDERR_FILENO, messages.c_str(),
                                       O_WRONLY | O_CREAT | O_TRUNC, 0600);
  pid_t child = 0;
  int error = ::posix_spawn(&child, program.c_str(), &actions, nullptr, pointers.data(), environ);
  ::posix_spawn_file_actions_destroy(&actions);
  if (error != 0)
    throw failure("cannot execute '{}': {}", program, std::strerror(error));

  int status = 0;
  while (::waitpid(child, &status, 0) < 0)
    if (errno != EINTR)
      throw failure("cannot wait for '{}': {}", program, std::strerror(errno));
  if (WIFSIGNALED(status))
    throw failure("'{}' was stopped: {}", program, ::strsignal(WTERMSIG(status)));
  return WEXITSTATUS(status);
}

/// A file without a name, which an interrupt cannot leave behind.
static FileDescriptor createOutputFile() {
  FileDescriptor file(::memfd_create("kiln-compile", MFD_CLOEXEC));
  if (file.get() < 0)
    throw failure("cannot capture the compiler's output: {}", std::strerror(errno));
  return file;
}

int callCompiler(std::span<const std::string> arguments, const std::string &messages) {
  return runCompiler(arguments, createOutputFile().get(), messages);
}

std::string readFromCompiler(std::span<const std::string> arguments) {
  FileDescriptor output = createOutputFile();
  if (int status = runCompiler(arguments, output.get(), ""); status != 0)
    throw Error(static_cast<ExitStatus>(status), "the model was not compiled");
  return readFile(fmt::format("/proc/self/fd/{}", output.get()), "compiler's output", 1 << 20);
}

} // namespace kiln
