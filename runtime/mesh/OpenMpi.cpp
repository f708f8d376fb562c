// Finds Open MPI's functions, and the objects that its header's constants point to.
#include "runtime/mesh/OpenMpi.h"

#include "runtime/base/Error.h"

#include <dlfcn.h>

namespace kiln {

static OpenMpi loadOpenMpi() {
  // Its components are libraries of their own, which look for its symbols among the global ones.
  void *library = ::dlopen("libmpi.so.40", RTLD_NOW | RTLD_GLOBAL);
  if (!library)
    throw failure("an artifact for several ranks needs Open MPI, and libmpi.so.40 cannot be "
                  "loaded; install it (openmpi-bin on Debian), or add its folder to "
                  "LD_LIBRARY_PATH");
  auto load = [&]<typename Pointer>(Pointer &pointer, const char *name) {
    pointer = reinterpret_cast<Pointer>(::dlsym(library, name));
    if (!pointer)
      throw failure("this system's libmpi.so.40 lacks {}; install Open MPI 3 or later", name);
  };
  OpenMpi mpi{};
  load(mpi.world, "ompi_mpi_comm_world");
  load(mpi.byte, "ompi_mpi_byte");
  load(mpi.float32, "ompi_mpi_float");
  load(mpi.sum, "ompi_mpi_op_sum");
  load(mpi.noInfo, "ompi_mpi_info_null");
  load(mpi.initThread, "MPI_Init_thread");
  load(mpi.finalize, "MPI_Finalize");
  load(mpi.commSize, "MPI_Comm_size");
  load(mpi.commRank, "MPI_Comm_rank");
  load(mpi.commSplit, "MPI_Comm_split");
  load(mpi.commSplitType, "MPI_Comm_split_type");
  load(mpi.isend, "MPI_Isend");
  load(mpi.irecv, "MPI_Irecv");
  load(mpi.iprobe, "MPI_Iprobe");
  load(mpi.ibcast, "MPI_Ibcast");
  load(mpi.iallreduce, "MPI_Iallreduce");
  load(mpi.iallgather, "MPI_Iallgather");
  load(mpi.ireduceScatterBlock, "MPI_Ireduce_scatter_block");
  load(mpi.testall, "MPI_Testall");
  return mpi;
}

const OpenMpi &OpenMpi::get() {
  static const OpenMpi mpi = loadOpenMpi();
  return mpi;
}

} // namespace kiln
