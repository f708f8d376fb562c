kiln_library(KilnDevice KilnPef)
