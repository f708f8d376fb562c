kiln_library(KilnVerify KilnTrain)
