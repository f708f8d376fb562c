kiln_library(KilnTrain KilnTasks)
