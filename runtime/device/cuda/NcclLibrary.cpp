// Loads NCCL.
#include "runtime/device/cuda/NcclLibrary.h"

#include "runtime/base/SharedLibrary.h"

namespace kiln::cuda {

static NcclLibrary loadNccl() {
  SharedLibrary library(std::array{"libnccl.so.2"}, "this artifact needs NCCL for its several GPUs",
                        "install NCCL 2, and add its directory to LD_LIBRARY_PATH");
  NcclLibrary loaded;
  library.load(loaded.ncclGetErrorString, "ncclGetErrorString");
#define KILN_LOAD(name, ...) loaded.name.load(#name, library.find(#name));
  KILN_NCCL_FUNCTIONS(KILN_LOAD)
#undef KILN_LOAD
  return loaded;
}

const NcclLibrary &nccl() {
  static const NcclLibrary loaded = loadNccl();
  return loaded;
}

std::string describe(NcclResult result) {
  return fmt::format("{}; NCCL_DEBUG=WARN shows why", nccl().ncclGetErrorString(result));
}

} // namespace kiln::cuda
