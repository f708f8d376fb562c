kiln_program(kiln KilnFlags KilnTasks)
target_compile_definitions(kiln PRIVATE KILN_VERSION="${PROJECT_VERSION}")
