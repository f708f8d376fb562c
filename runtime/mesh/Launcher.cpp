// `mpirun` runs in its own session, because on Ctrl-C it would kill the ranks before they could
// save. Its output is shown only if it fails to start them.
#include "runtime/mesh/Launcher.h"

#include "runtime/mesh/LauncherSocket.h"

#include <fcntl.h>
#include <poll.h>
#include <spawn.h>
#include <sys/epoll.h>
#include <sys/mman.h>
#include <sys/signalfd.h>
#include <sys/wait.h>

#include <algorithm>
#include <array>
#include <csignal>
#include <cstring>
#include <filesystem>
#include <sstream>

namespace kiln {
namespace {

/// The path of MPICH's launcher, Hydra, if `mpirun` on the PATH resolves to it.
std::optional<std::string> findHydra() {
  const char *variable = std::getenv("PATH");
  std::istringstream path(variable ? variable : "");
  std::error_code absent;
  for (std::string directory; std::getline(path, directory, ':');)
    if (auto program = std::filesystem::canonical(directory + "/mpirun", absent); !absent)
      return program.extension() == ".hydra" ? std::optional(program.string()) : std::nullopt;
  return std::nullopt;
}

std::vector<std::string> mpirunCommand(int ranks, std::span<const std::string> arguments) {
  std::vector<std::string> words{"mpirun", "--allow-run-as-root", "--oversubscribe"};
  // By default, Hydra would start the ranks on all the machines of a batch job.
  if (std::optional<std::string> hydra = findHydra())
    words = {*hydra, "-launcher", "fork", "-hosts", "localhost"};
  words.insert(words.end(), {"--bind-to", "none", "-n", std::to_string(ranks),
                             std::filesystem::read_symlink("/proc/self/exe")});
  for (const std::string &argument : arguments) {
    // `mpirun` would read a lone colon as the start of another program.
    if (argument == ":")
      words.back() += "=:";
    else
      words.push_back(argument);
  }
  return words;
}

/// Variables that the user has set take precedence.
std::vector<std::string> mpirunEnvironment(const LauncherListener &listener) {
  std::vector<std::string> settings{fmt::format("{}={}", launcherVariable, listener.name())};
  // Inside a Slurm job, `mpirun` would spread the ranks over all its machines.
  for (char **setting = environ; *setting; ++setting)
    if (!std::string_view(*setting).starts_with("SLURM_"))
      settings.emplace_back(*setting);
  // Use shared memory only. Probing for networks and for `ssh` is slow, and fails in containers.
  for (auto [name, value] : {std::pair{"pml", "ob1"},
                             {"btl", "self,vader"},
                             {"btl_vader_single_copy_mechanism", "none"},
                             {"plm_rsh_agent", "false"},
                             {"odls_base_sigkill_timeout", "0"}})
    if (std::string variable = fmt::format("OMPI_MCA_{}", name); !std::getenv(variable.c_str()))
      settings.push_back(fmt::format("{}={}", variable, value));
  return settings;
}

std::vector<char *> pointersTo(std::vector<std::string> &texts) {
  std::vector<char *> pointers(texts.size() + 1);
  std::ranges::transform(texts, pointers.begin(), [](std::string &text) { return text.data(); });
  return pointers;
}

pid_t spawnDetached(std::vector<std::string> words, std::vector<std::string> settings, int log) {
  posix_spawn_file_actions_t actions;
  ::posix_spawn_file_actions_init(&actions);
  ::posix_spawn_file_actions_addopen(&actions, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
  ::posix_spawn_file_actions_adddup2(&actions, log, STDOUT_FILENO);
  ::posix_spawn_file_actions_adddup2(&actions, log, STDERR_FILENO);
  posix_spawnattr_t attributes;
  ::posix_spawnattr_init(&attributes);
  ::posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSID | POSIX_SPAWN_SETSIGMASK);
  pid_t process = 0;
  int error = ::posix_spawnp(&process, words[0].c_str(), &actions, &attributes,
                             pointersTo(words).data(), pointersTo(settings).data());
  ::posix_spawnattr_destroy(&attributes);
  ::posix_spawn_file_actions_destroy(&actions);
  if (error != 0)
    throw failure(
        "an artifact for several ranks needs Open MPI or MPICH, and `mpirun` cannot be started: "
        "{}; install one (openmpi-bin or mpich on Debian)",
        std::strerror(error));
  return process;
}

/// Blocks these signals, and returns a descriptor from which they can be read.
FileDescriptor divertSignals() {
  sigset_t set;
  ::sigemptyset(&set);
  for (int number : {SIGINT, SIGTERM, SIGUSR1, SIGCHLD})
    ::sigaddset(&set, number);
  std::signal(SIGCHLD, SIG_DFL);
  ::sigprocmask(SIG_BLOCK, &set, nullptr);
  return FileDescriptor(::signalfd(-1, &set, SFD_CLOEXEC));
}

/// Finds which rank exited first. The others exit moments later, so this relies on epoll's event
/// order. With `poll`, a launcher that checks late would see all the exits at once.
class ExitWatcher {
public:
  void watch(const ConnectedRank &rank) const {
    epoll_event event{EPOLLIN, {.u32 = static_cast<uint32_t>(rank.rank)}};
    ::epoll_ctl(queue.get(), EPOLL_CTL_ADD, rank.socket.get(), &event);
  }

  /// Considers only the ranks whose sockets are still open in this process.
  std::optional<int> first() {
    if (epoll_event event{}; !earliest && ::epoll_wait(queue.get(), &event, 1, 0) == 1)
      earliest = static_cast<int>(event.data.u32);
    return earliest;
  }

private:
  FileDescriptor queue{::epoll_create1(EPOLL_CLOEXEC)};
  std::optional<int> earliest;
};

class Supervisor {
public:
  Supervisor(int ranks, std::span<const std::string> arguments)
      : count(ranks), mpirun(spawnDetached(mpirunCommand(ranks, arguments),
                                           mpirunEnvironment(listener), log.get())) {}

  ExitStatus run() {
    int status = 0;
    while (::waitpid(mpirun, &status, WNOHANG) == 0)
      handleEvents();
    bool allStarted = std::ssize(ranks) == count;
    std::optional<int> firstToEnd = exits.first();
    int code = WIFEXITED(status) ? WEXITSTATUS(status) : -1;
    // Once a rank has failed, Hydra kills the others, and may report that signal in place of the
    // rank's own status.
    for (const ConnectedRank &rank : ranks)
      if (int own = rank.takeExitStatus().value_or(0); own != 0 && rank.rank == firstToEnd)
        code = own;
    // If `mpirun` itself died, closing the sockets kills the ranks.
    ranks.clear();

    if (wasAborted)
      throw Error(ExitStatus::Interrupted, "interrupted");
    if (!firstToEnd && !allStarted)
      throw failure("`mpirun` could not start the ranks:\n{}", readLog());
    for (ExitStatus known : {ExitStatus::Success, ExitStatus::BadInput, ExitStatus::Interrupted})
      if (code == static_cast<int>(known))
        return known;
    // Open MPI adds 128 to the number of the signal that killed a rank, and Hydra does not.
    if (code > 128 || (code > 2 && findHydra()))
      throw failure("rank {} was killed ({}), so the job has ended. Checkpoints are intact",
                    firstToEnd.value_or(0), ::strsignal(code % 128));
    if (code == static_cast<int>(ExitStatus::Failure))
      throw failure("rank {} failed, so the job has ended", firstToEnd.value_or(0));
    throw failure("`mpirun` ended the job:\n{}", readLog());
  }

private:
  void handleEvents() {
    std::array<pollfd, 2> sources{{{signals.get(), POLLIN}, {listener.descriptor(), POLLIN}}};
    ::poll(sources.data(), sources.size(), -1);

    if (sources[1].revents)
      if (std::optional<ConnectedRank> rank = listener.accept())
        exits.watch(ranks.emplace_back(std::move(*rank)));
    signalfd_siginfo signal{};
    if (sources[0].revents && ::read(signals.get(), &signal, sizeof signal) > 0 &&
        signal.ssi_signo != SIGCHLD)
      interrupt();
  }

  /// The first interrupt is forwarded as SIGUSR1, because rank 0 may also have received it directly
  /// and must not count it twice.
  void interrupt() {
    auto leader = std::ranges::find(ranks, 0, &ConnectedRank::rank);
    if (leader != ranks.end() && !exits.first() && ++interrupts == 1) {
      ::kill(leader->process, SIGUSR1);
      return;
    }
    wasAborted = true;
    ::kill(mpirun, SIGTERM);
    ranks.clear();
  }

  std::string readLog() const {
    std::string text(4096, '\0');
    text.resize(std::max<ssize_t>(::pread(log.get(), text.data(), text.size(), 0), 0));
    return text;
  }

  FileDescriptor signals = divertSignals();
  FileDescriptor log{::memfd_create("mpirun", MFD_CLOEXEC)};
  LauncherListener listener;
  int count;
  pid_t mpirun;
  std::vector<ConnectedRank> ranks;
  ExitWatcher exits;
  int interrupts = 0;
  bool wasAborted = false;
};

} // namespace

ExitStatus launchRanks(int ranks, std::span<const std::string> arguments) {
  return Supervisor(ranks, arguments).run();
}

} // namespace kiln
