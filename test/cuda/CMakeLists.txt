find_package(GTest REQUIRED)
add_subdirectory(interpreter)

set(formulas ${CMAKE_CURRENT_BINARY_DIR}/Formulas.ptx)
add_custom_command(
  OUTPUT ${formulas}
  COMMAND ${CMAKE_CXX_COMPILER} --target=nvptx64-nvidia-cuda -march=sm_80 --cuda-feature=+ptx78
          -std=c++20 -O2 -ffp-contract=off -fno-math-errno -nogpulib -S -o ${formulas}
          -x c++ ${CMAKE_CURRENT_SOURCE_DIR}/ptx/Formulas.h
  DEPENDS ptx/Formulas.h)
kiln_unit_tests(ptx KilnPtx)
target_sources(kiln-test-ptx PRIVATE ${formulas})
target_compile_definitions(kiln-test-ptx PRIVATE KILN_FORMULAS="${formulas}")

find_path(KILN_CUDA_INCLUDE_DIR cublasLt.h HINTS ENV CUDA_HOME /usr/local/cuda
          PATH_SUFFIXES include)
if(NOT EXISTS ${KILN_CUDA_INCLUDE_DIR}/nccl.h)
  message(STATUS "No CUDA toolkit with NCCL: the stand-in libraries and their tests are left out")
  return()
endif()
add_subdirectory(standins)

kiln_unit_tests(declarations KilnDevice)
target_include_directories(kiln-test-declarations SYSTEM PRIVATE ${KILN_CUDA_INCLUDE_DIR})
target_compile_definitions(kiln-test-declarations PRIVATE KILN_TOOLKIT="${KILN_CUDA_INCLUDE_DIR}/..")

# CuTe's headers include the toolkit's.
find_path(KILN_CUTE_INCLUDE_DIR cute/layout.hpp
          HINTS ${PROJECT_SOURCE_DIR}/.nvidia/cutlass_library/source/include)
if(KILN_CUTE_INCLUDE_DIR)
  kiln_unit_tests(cute KilnPtx)
  target_include_directories(kiln-test-cute PRIVATE ptx)
  target_include_directories(kiln-test-cute SYSTEM PRIVATE ${KILN_CUTE_INCLUDE_DIR}
                             ${KILN_CUDA_INCLUDE_DIR} ${KILN_CUDA_INCLUDE_DIR}/cccl)
else()
  message(STATUS "No CuTe: run tools/setup --nvidia to check the interpreter's fragment layouts")
endif()

kiln_unit_tests(gpu KilnDevice KilnTestFixtures)
add_dependencies(kiln-test-gpu kiln-stand-ins)
set_property(TARGET kiln-test-gpu PROPERTY BUILD_RPATH ${CMAKE_CURRENT_BINARY_DIR}/lib)
# An RPATH, unlike a RUNPATH, wins over an LD_LIBRARY_PATH that holds the real libraries.
target_link_options(kiln-test-gpu PRIVATE LINKER:--disable-new-dtags)
