find_package(CLI11 REQUIRED)

kiln_library(KilnFlags KilnOptions)
target_link_libraries(KilnFlags PRIVATE CLI11::CLI11)
