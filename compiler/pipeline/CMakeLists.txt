kiln_library(KilnCompiler KilnFrontend KilnPasses KilnCpuBackend KilnCudaBackend KilnArtifactWriter
             KilnCheckpoint KilnText)
kiln_use_mlir(KilnCompiler)
