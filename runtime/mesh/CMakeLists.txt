kiln_library(KilnMesh KilnDevice)
