kiln_library(KilnDevice KilnPef)
kiln_add_sources(KilnDevice collectives cpu cuda)
