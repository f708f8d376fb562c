kiln_library(KilnModel KilnCheckpoint KilnConfig KilnData KilnText)
