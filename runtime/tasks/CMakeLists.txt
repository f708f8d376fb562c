kiln_library(KilnTasks KilnBase KilnCheckpoint KilnData KilnDevice KilnHub KilnPef KilnText)
