// This process as one rank of a job that a launcher has started.
#pragma once

#include "runtime/mesh/MpiGroup.h"
#include "runtime/pef/Program.h"

#include <optional>
#include <string>

namespace kiln {

enum class MpiLibrary { OpenMpi, Mpich };

/// What `mpirun`, `mpiexec` or `srun` says of this process.
struct LaunchedRank {
  int rank;
  int ranks;
  /// The one that speaks the launcher's protocol.
  MpiLibrary library;
  /// `srun` also starts tasks that have nothing to do with each other.
  bool isSlurmTask;
};

/// Nothing for a process that was started alone.
std::optional<LaunchedRank> findLaunchedRank();

/// Something that all ranks must have alike, such as a file.
struct Fingerprint {
  /// As an error names it: "--train_file".
  std::string subject;
  uint64_t value;
};

/// A process has at most one in its life. A rank that exits without `leave` ends the whole job.
class World {
public:
  /// Returns once all ranks have arrived with rank 0's fingerprints, and takes this rank's share of
  /// the cores.
  World(const pef::ProgramT &program, std::span<const Fingerprint> fingerprints);

  MpiGroup &everyone() { return all; }
  const Peers &peers() const { return axes; }
  /// The number of cores in that share.
  int cores() const { return ownCores; }

  void leave();

private:
  MpiGroup all, tensor, data, neighbours;
  Peers axes;
  int ownCores;
};

} // namespace kiln
