kiln_library(KilnCompiler KilnFrontend KilnPasses KilnCpuBackend KilnCudaBackend KilnArtifactWriter
             KilnCalibration KilnCheckpoint KilnText)
kiln_use_mlir(KilnCompiler)
