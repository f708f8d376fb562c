cmake_minimum_required(VERSION 3.25)
project(Kiln VERSION 0.1.0 LANGUAGES C CXX)

option(KILN_COMPILER "Build the compiler, which needs MLIR 22" ON)
option(KILN_TESTS "Build the tests" ON)

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
add_compile_options(-Wall -Wextra -Werror -Wno-missing-field-initializers)

include(cmake/KilnLibrary.cmake)

add_subdirectory(runtime)
add_subdirectory(compiler)
add_subdirectory(tools)
if(KILN_TESTS)
  enable_testing()
  add_subdirectory(test)
endif()
