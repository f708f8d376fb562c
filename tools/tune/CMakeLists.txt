kiln_library(KilnTune KilnFlags KilnProfile KilnVerify)
