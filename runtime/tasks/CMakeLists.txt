kiln_library(KilnTasks KilnEngine)
kiln_add_sources(KilnTasks classification embedding lm qa speech tagging)
target_include_directories(KilnTasks SYSTEM PRIVATE ${EIGEN_INCLUDE_DIR})
