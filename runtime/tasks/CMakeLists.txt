kiln_library(KilnTasks KilnBase KilnCheckpoint KilnData KilnMesh KilnHub KilnPef KilnText)
