// Starts MPI, checks that the ranks belong together, and lays them out as a mesh.
#include "runtime/mesh/World.h"

#include "runtime/base/Error.h"
#include "runtime/device/Cores.h"
#include "runtime/pef/Checksum.h"

#include <sched.h>

#include <cstdlib>

namespace kiln {

std::optional<LaunchedRank> findLaunchedRank() {
  for (auto [rankName, sizeName] : {std::pair{"OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE"},
                                    std::pair{"SLURM_PROCID", "SLURM_STEP_NUM_TASKS"}}) {
    const char *rank = std::getenv(rankName), *size = std::getenv(sizeName);
    if (!rank || !size)
      continue;
    auto number = [](const char *text) { return static_cast<int>(std::strtol(text, nullptr, 10)); };
    // People work in a shell that `srun` gave them, as its one task.
    if (number(size) > 1 || std::string_view(rankName).starts_with("OMPI"))
      return LaunchedRank{number(rank), number(size)};
  }
  return std::nullopt;
}

/// A rank that is wrong says so itself, while the others wait for it.
static void requireFingerprints(MpiGroup &all, std::span<const Fingerprint> fingerprints) {
  for (const auto &[subject, value] : fingerprints) {
    uint64_t leaders = value;
    all.broadcast(std::as_writable_bytes(std::span(&leaders, 1)));
    if (leaders != value)
      throw badInput("{} is not the same here as on rank 0; start every rank with one command, on "
                     "copies of the same files",
                     subject);
  }
}

static MpiGroup joinAll(std::span<const Fingerprint> fingerprints) {
  const OpenMpi &mpi = OpenMpi::get();
  int provided = 0;
  mpi.initThread(nullptr, nullptr, OpenMpi::threadsFunneled, &provided);
  MpiGroup all(mpi.world);
  if (all.size() != findLaunchedRank()->ranks)
    throw failure("Open MPI sees {} of the {} ranks that were started; give `srun` --mpi=pmix",
                  all.size(), findLaunchedRank()->ranks);
  requireFingerprints(all, fingerprints);
  return all;
}

/// Divides the cores among the ranks that have the same ones. A launcher may have done so already.
static int takeCores(const MpiGroup &neighbours) {
  cpu_set_t allowed{}, own{};
  ::sched_getaffinity(0, sizeof allowed, &allowed);
  MpiGroup sharers = neighbours.split(pef::checksum(std::as_bytes(std::span(&allowed, 1))) >> 33);
  int cores = availableCores(), share = cores / sharers.size();
  // Under a quota, or with too few cores, the system knows better where there is room.
  if (share == 0 || cores != CPU_COUNT(&allowed))
    return std::max(share, 1);
  for (int cpu = 0, seen = 0; cpu < CPU_SETSIZE; ++cpu)
    if (CPU_ISSET(cpu, &allowed) && seen++ / share == sharers.rank())
      CPU_SET(cpu, &own);
  ::sched_setaffinity(0, sizeof own, &own);
  return share;
}

World::World(const pef::ProgramT &program, std::span<const Fingerprint> fingerprints)
    : all(joinAll(fingerprints)), tensor(all.split(all.rank() / program.tensor_ranks)),
      data(all.split(all.rank() % program.tensor_ranks)), neighbours(all.neighbours()),
      axes{tensor, data, neighbours.rank(), neighbours.size()}, ownCores(takeCores(neighbours)) {
  // On GPUs the sums are NCCL's.
  if (!pef::isCuda(program))
    for (MpiGroup *group : {&tensor, &data})
      group->shareMemory();
}

void World::leave() { OpenMpi::get().finalize(); }

} // namespace kiln
