kiln_library(KilnTasks KilnBase KilnCheckpoint KilnData KilnMesh KilnHub KilnMedia KilnModel KilnPef KilnTokenizer)
