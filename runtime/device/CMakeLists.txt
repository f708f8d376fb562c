kiln_library(KilnDevice KilnCuda)
