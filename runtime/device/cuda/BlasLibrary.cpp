// Loads the newest cuBLASLt that the driver supports.
#include "runtime/device/cuda/BlasLibrary.h"

#include "runtime/base/SharedLibrary.h"

namespace kiln::cuda {

static BlasLibrary loadBlas() {
  std::array names = {"libcublasLt.so.13", "libcublasLt.so.12"};
  bool supportsCuda13 = driver().version >= 13000;
  SharedLibrary library(
      std::span(names).last(supportsCuda13 ? 2 : 1), "this artifact needs cuBLASLt",
      fmt::format("install the toolkit of CUDA {} or its cuBLAS package, and add the library's "
                  "directory to LD_LIBRARY_PATH",
                  supportsCuda13 ? "12 or 13" : "12, the newest that this driver supports,"));
  BlasLibrary loaded;
  library.load(loaded.cublasLtGetStatusName, "cublasLtGetStatusName");
#define KILN_LOAD(name, ...) loaded.name.load(#name, library.find(#name));
  KILN_BLAS_FUNCTIONS(KILN_LOAD)
#undef KILN_LOAD
  return loaded;
}

const BlasLibrary &blas() {
  static const BlasLibrary loaded = loadBlas();
  return loaded;
}

std::string describe(BlasStatus status) { return blas().cublasLtGetStatusName(status); }

} // namespace kiln::cuda
