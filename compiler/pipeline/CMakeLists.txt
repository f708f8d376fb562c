kiln_library(KilnCompiler KilnFrontend KilnPasses KilnCpuBackend KilnCudaBackend KilnArtifactWriter
             KilnCalibration KilnMedia KilnModel)
kiln_use_mlir(KilnCompiler)
