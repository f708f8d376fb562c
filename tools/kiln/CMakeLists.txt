kiln_program(kiln KilnFlags KilnTasks KilnTrain)
target_compile_definitions(kiln PRIVATE KILN_VERSION="${PROJECT_VERSION}")
