// Starts MPI, checks that the ranks belong together, and lays them out as a mesh.
#include "runtime/mesh/World.h"

#include "runtime/base/Error.h"
#include "runtime/base/SharedLibrary.h"
#include "runtime/device/Cores.h"
#include "runtime/pef/Checksum.h"

#include <sched.h>

#include <cstdlib>

namespace kiln {

std::optional<LaunchedRank> findLaunchedRank() {
  auto read = [](const char *rankName, const char *sizeName, MpiLibrary library, bool isSlurmTask) {
    auto number = [](const char *text) { return static_cast<int>(std::strtol(text, nullptr, 10)); };
    const char *rank = std::getenv(rankName), *size = std::getenv(sizeName);
    return rank && size
               ? std::optional(LaunchedRank{number(rank), number(size), library, isSlurmTask})
               : std::nullopt;
  };
  using enum MpiLibrary;
  // Either `mpirun` may itself run inside a Slurm job, so their own variables come first.
  if (auto launched = read("OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE", OpenMpi, false))
    return launched;
  std::optional<LaunchedRank> task =
      read("SLURM_PROCID", "SLURM_STEP_NUM_TASKS", std::getenv("PMI_RANK") ? Mpich : OpenMpi, true);
  if (!task || std::getenv("MPI_LOCALRANKID"))
    return read("PMI_RANK", "PMI_SIZE", Mpich, false);
  // A single Slurm task is not treated as a rank, because it is often an interactive shell.
  return task->ranks > 1 ? task : std::nullopt;
}

static std::span<const unsigned char> imageOfPlugin([[maybe_unused]] MpiLibrary library) {
#ifdef KILN_HAS_OPEN_MPI
  static constexpr unsigned char openMpi[] = {
#include "KilnOpenMpiPlugin.inc"
  };
  if (library == MpiLibrary::OpenMpi)
    return openMpi;
#endif
#ifdef KILN_HAS_MPICH
  static constexpr unsigned char mpich[] = {
#include "KilnMpichPlugin.inc"
  };
  if (library == MpiLibrary::Mpich)
    return mpich;
#endif
  return {};
}

static const MpiPlugin &mpiPlugin() {
  static const MpiPlugin &plugin = []() -> const MpiPlugin & {
    MpiLibrary library = findLaunchedRank()->library;
    auto [name, package] = library == MpiLibrary::OpenMpi ? std::pair("Open MPI", "openmpi-bin")
                                                          : std::pair("MPICH", "mpich");
    if (imageOfPlugin(library).empty())
      throw failure("the launcher is for {0}, but this Kiln was built without it; use another "
                    "launcher, or build Kiln where {0} has its headers",
                    name);
    // Open MPI's components are separate libraries that look up its symbols in the global scope.
    return *static_cast<const MpiPlugin *>(loadPlugin(
        imageOfPlugin(library), fmt::format("an artifact for several ranks needs {}", name),
        fmt::format("install it ({} on Debian), or add its directory to LD_LIBRARY_PATH", package),
        SharedLibrary::Global));
  }();
  return plugin;
}

/// A mismatching rank reports the error itself, while the others wait for it.
static void requireFingerprints(MpiGroup &all, std::span<const Fingerprint> fingerprints) {
  for (const auto &[subject, value] : fingerprints) {
    uint64_t rankZeroValue = value;
    all.broadcast(std::as_writable_bytes(std::span(&rankZeroValue, 1)));
    if (rankZeroValue != value)
      throw badInput("{} is not the same here as on rank 0; start every rank with one command, on "
                     "copies of the same files",
                     subject);
  }
}

static MpiGroup joinAll(std::span<const Fingerprint> fingerprints) {
  MpiGroup all(mpiPlugin().initialize());
  if (all.size() != findLaunchedRank()->ranks)
    throw failure("MPI sees {} of the {} ranks that were started; give `srun` --mpi=pmix for Open "
                  "MPI, or --mpi=pmi2 for MPICH",
                  all.size(), findLaunchedRank()->ranks);
  requireFingerprints(all, fingerprints);
  return all;
}

/// Divides the cores among the ranks that have the same affinity mask. A launcher may already have
/// given them separate masks.
static int claimCores(const MpiGroup &localGroup) {
  cpu_set_t allowed{}, own{};
  ::sched_getaffinity(0, sizeof allowed, &allowed);
  MpiGroup sameMask = localGroup.split(pef::checksum(std::as_bytes(std::span(&allowed, 1))) >> 33);
  int cores = availableCores(), coresPerRank = cores / sameMask.size();
  // Under a cgroup quota, or with too few cores, leave placement to the OS scheduler.
  if (coresPerRank == 0 || cores != CPU_COUNT(&allowed))
    return std::max(coresPerRank, 1);
  for (int cpu = 0, seen = 0; cpu < CPU_SETSIZE; ++cpu)
    if (CPU_ISSET(cpu, &allowed) && seen++ / coresPerRank == sameMask.rank())
      CPU_SET(cpu, &own);
  ::sched_setaffinity(0, sizeof own, &own);
  return coresPerRank;
}

World::World(const pef::ProgramT &program, std::span<const Fingerprint> fingerprints)
    : all(joinAll(fingerprints)), tensor(all.split(all.rank() / program.tensor_ranks)),
      data(all.split(all.rank() % program.tensor_ranks)), localGroup(all.localGroup()),
      axes{tensor, data, localGroup.rank(), localGroup.size()}, ownCores(claimCores(localGroup)) {
  // On GPUs, NCCL does the all-reduce.
  if (!pef::isCuda(program))
    for (MpiGroup *group : {&tensor, &data})
      group->enableSharedMemory();
}

void World::leave() { mpiPlugin().finalize(); }

} // namespace kiln
