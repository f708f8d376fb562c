kiln_library(KilnPasses KilnPlanDialect)
kiln_add_sources(KilnPasses graph sharding training kernel gpu plan)
kiln_use_mlir(KilnPasses)
kiln_tablegen(KilnPasses Passes.td Passes.h.inc -gen-pass-decls -name=Kiln)
