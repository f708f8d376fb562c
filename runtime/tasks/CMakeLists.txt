kiln_library(KilnTasks KilnEngine)
kiln_add_sources(KilnTasks classification embedding lm qa speech tagging)
