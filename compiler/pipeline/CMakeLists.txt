kiln_library(KilnCompiler KilnFrontend KilnPasses KilnCpuBackend KilnCudaBackend KilnArtifactWriter
             KilnCalibration KilnModel)
kiln_use_mlir(KilnCompiler)
