find_package(CLI11 REQUIRED)

kiln_library(KilnFlags KilnModel KilnOptions)
target_link_libraries(KilnFlags PRIVATE CLI11::CLI11)
