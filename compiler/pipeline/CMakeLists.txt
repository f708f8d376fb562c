kiln_library(KilnCompiler KilnFrontend KilnPasses KilnCpuBackend KilnArtifactWriter KilnCheckpoint
             KilnText)
kiln_use_mlir(KilnCompiler)
