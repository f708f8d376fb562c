// Decides this process's role in the job.
#include "runtime/mesh/Ranks.h"

#include "runtime/mesh/Launcher.h"
#include "runtime/mesh/LauncherSocket.h"
#include "runtime/mesh/RankWorker.h"
#include "runtime/pef/Sharding.h"

#include <fcntl.h>

#include <thread>

namespace kiln {

/// Only rank 0 reads input and prints. Another rank prints only an error that is its own.
static ExitStatus runQuietly(int rank, const std::function<ExitStatus()> &body) {
  if (rank == 0)
    return body();
  FileDescriptor errors(::dup(STDERR_FILENO)), nowhere(::open("/dev/null", O_RDWR | O_CLOEXEC));
  for (int stream : {STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO})
    ::dup2(nowhere.get(), stream);
  try {
    return body();
  } catch (const std::exception &error) {
    // If all ranks hit this error, rank 0 reports it during the sleep, and the launcher kills the
    // others.
    std::this_thread::sleep_for(std::chrono::seconds(3));
    ::dup2(errors.get(), STDERR_FILENO);
    const auto *known = dynamic_cast<const Error *>(&error);
    throw Error(known ? known->status() : ExitStatus::Failure,
                fmt::format("rank {}: {}", rank, error.what()));
  }
}

ExitStatus withRankOutput(const std::function<ExitStatus()> &body) {
  std::optional<LaunchedRank> launched = findLaunchedRank();
  // Only the artifact shows whether a Slurm task is a rank, so `runOnMesh` handles that case.
  if (!launched || launched->isSlurmTask)
    return body();
  connectToLauncher(launched->rank);
  return runQuietly(launched->rank, body);
}

static void requireRankCount(const Artifact &artifact, int launched) {
  const pef::ProgramT &program = artifact.program();
  if (launched != pef::rankCount(program))
    throw badInput(
        "the launcher started {}, but '{}' is for {}; start that many, or compile it with "
        "another --tensor-parallel or -ws",
        launched, artifact.path().string(), pef::formatMesh(program));
}

static ExitStatus joinWorld(const MeshCommand &command, const Artifact &artifact, int ownRank) {
  // Variants round differently, so the ranks' copies of a weight would drift apart.
  std::vector<Fingerprint> fingerprints{
      {"the artifact", artifact.fingerprint()},
      {"the artifact's variant, which KILN_MAX_CPU_ISA can limit,", artifact.variantIndex()}};
  // Ranks started by `kiln run` share its command line and files, so those need no check.
  if (!std::getenv(launcherVariable))
    std::ranges::move(command.fingerprints(), std::back_inserter(fingerprints));
  World world(artifact.program(), fingerprints);
  ExitStatus status = ExitStatus::Success;
  if (ownRank == 0) {
    status = command.runLeader(&world);
    for (int rank = 1; rank < world.allRanks().size(); ++rank)
      world.allRanks().send(rank, Message().put(ExitCommand).bytes());
  } else {
    runWorker(artifact, command.resources, world);
  }
  world.leave();
  return status;
}

ExitStatus runOnMesh(const MeshCommand &command) {
  std::optional<Artifact> artifact(command.artifact);
  int ranks = pef::rankCount(artifact->program());
  std::optional<LaunchedRank> launched = findLaunchedRank();
  if (!launched || (ranks == 1 && (launched->isSlurmTask || launched->ranks == 1))) {
    artifact.reset();
    return ranks == 1 ? command.runLeader(nullptr) : launchRanks(ranks, command.arguments);
  }
  auto join = [&] {
    requireRankCount(*artifact, launched->ranks);
    return joinWorld(command, *artifact, launched->rank);
  };
  return launched->isSlurmTask ? runQuietly(launched->rank, join) : join();
}

} // namespace kiln
