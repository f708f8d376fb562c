kiln_library(KilnCompiler KilnFrontend KilnPasses KilnCpuBackend KilnCudaBackend KilnArtifactWriter
             KilnCalibration KilnData KilnMedia KilnModel KilnOptions)
kiln_use_mlir(KilnCompiler)
