kiln_program(kiln-opt KilnPasses)
kiln_use_mlir(kiln-opt)
