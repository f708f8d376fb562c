// Finds Open MPI's functions, and the objects that its header's constants point to.
#include "runtime/mesh/OpenMpi.h"

#include "runtime/base/SharedLibrary.h"

#include <array>

namespace kiln {

static OpenMpi loadOpenMpi() {
  // Its components are libraries of their own, which look for its symbols among the global ones.
  SharedLibrary library(std::array{"libmpi.so.40"}, "an artifact for several ranks needs Open MPI",
                        "install version 3 or later (openmpi-bin on Debian), or add its folder to "
                        "LD_LIBRARY_PATH",
                        SharedLibrary::Global);
  OpenMpi mpi{};
  library.load(mpi.world, "ompi_mpi_comm_world");
  library.load(mpi.byte, "ompi_mpi_byte");
  library.load(mpi.float32, "ompi_mpi_float");
  library.load(mpi.sum, "ompi_mpi_op_sum");
  library.load(mpi.noInfo, "ompi_mpi_info_null");
  library.load(mpi.initThread, "MPI_Init_thread");
  library.load(mpi.finalize, "MPI_Finalize");
  library.load(mpi.commSize, "MPI_Comm_size");
  library.load(mpi.commRank, "MPI_Comm_rank");
  library.load(mpi.commSplit, "MPI_Comm_split");
  library.load(mpi.commSplitType, "MPI_Comm_split_type");
  library.load(mpi.winAllocateShared, "MPI_Win_allocate_shared");
  library.load(mpi.winSharedQuery, "MPI_Win_shared_query");
  library.load(mpi.isend, "MPI_Isend");
  library.load(mpi.irecv, "MPI_Irecv");
  library.load(mpi.iprobe, "MPI_Iprobe");
  library.load(mpi.ibcast, "MPI_Ibcast");
  library.load(mpi.iallreduce, "MPI_Iallreduce");
  library.load(mpi.iallgather, "MPI_Iallgather");
  library.load(mpi.ireduceScatterBlock, "MPI_Ireduce_scatter_block");
  library.load(mpi.testall, "MPI_Testall");
  return mpi;
}

const OpenMpi &OpenMpi::get() {
  static const OpenMpi mpi = loadOpenMpi();
  return mpi;
}

} // namespace kiln
