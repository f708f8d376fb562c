kiln_library(KilnData KilnBase KilnText)
