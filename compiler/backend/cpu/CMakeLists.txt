find_package(LLD REQUIRED CONFIG HINTS ${LLVM_LIBRARY_DIR}/cmake/lld)
kiln_library(KilnCpuBackend KilnLoops KilnDevice KilnMicrokernels lldELF lldCommon)
kiln_use_mlir(KilnCpuBackend)
