kiln_library(KilnCheckpoint KilnDevice KilnHub)
