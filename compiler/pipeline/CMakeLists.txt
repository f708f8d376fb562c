kiln_library(KilnCompiler KilnFrontend KilnImport KilnPasses KilnCpuBackend KilnCudaBackend
             KilnArtifactWriter KilnCalibration KilnData KilnMedia KilnModel KilnOptions)
kiln_use_mlir(KilnCompiler)
