kiln_library(KilnEngine KilnMesh KilnModel)
