kiln_library(KilnCompiler KilnFrontend KilnImport KilnPasses KilnCpuBackend KilnCudaBackend
             KilnArtifactWriter KilnCalibration KilnData KilnMedia KilnModel KilnOptions
             KilnExporter)
kiln_use_mlir(KilnCompiler)
