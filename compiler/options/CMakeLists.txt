kiln_library(KilnOptions KilnBase)
