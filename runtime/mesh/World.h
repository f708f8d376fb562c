// This process as one rank of a job that a launcher has started.
#pragma once

#include "runtime/mesh/MpiGroup.h"
#include "runtime/pef/Program.h"

#include <optional>
#include <string>

namespace kiln {

/// The resources that the user allows each rank to use.
struct Resources {
  /// Zero divides the cores among the ranks.
  int threads = 0;
  /// The index of the first GPU that a machine's ranks use.
  std::optional<int> gpu;
};

enum class MpiLibrary { OpenMpi, Mpich };

/// What the environment variables of `mpirun`, `mpiexec` or `srun` say about this process.
struct LaunchedRank {
  int rank;
  int ranks;
  /// The MPI implementation that speaks the launcher's protocol.
  MpiLibrary library;
  /// A Slurm task is not always a rank, because `srun` also starts independent tasks.
  bool isSlurmTask;
};

/// Returns nothing for a process that no launcher started.
std::optional<LaunchedRank> findLaunchedRank();

/// A hash of something that must be identical on all ranks, such as a file.
struct Fingerprint {
  /// Its name in error messages, for example "--train_file".
  std::string subject;
  uint64_t value;
};

/// A process creates at most one World. A rank that exits without `leave` aborts the whole job.
class World {
public:
  /// Blocks until all ranks have joined and match rank 0's fingerprints, and then claims this
  /// rank's part of the cores.
  World(const pef::ProgramT &program, std::span<const Fingerprint> fingerprints);

  MpiGroup &allRanks() { return all; }
  const Peers &peers() const { return axes; }
  /// The number of cores that this rank has claimed.
  int cores() const { return ownCores; }

  void leave();

private:
  MpiGroup all, tensor, data, localGroup;
  Peers axes;
  int ownCores;
};

} // namespace kiln
