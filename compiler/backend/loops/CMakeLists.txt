kiln_library(KilnLoops KilnPlanDialect KilnBase)
kiln_use_mlir(KilnLoops)
