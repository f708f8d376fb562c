kiln_library(KilnCollectives KilnPef)
