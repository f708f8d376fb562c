# Eigen multiplies the matrices of a batch loss. It also has KissFFT as headers, of which conda-forge
# has no package. If it asked the CPU for its cache sizes, its rounding would depend on the machine.
find_path(EIGEN_INCLUDE_DIR unsupported/Eigen/FFT PATH_SUFFIXES eigen3 REQUIRED)
add_compile_definitions(EIGEN_NO_CPUID)

# The runtime also goes into a shared library.
set(CMAKE_POSITION_INDEPENDENT_CODE ON)

add_subdirectory(base)
add_subdirectory(pef)
add_subdirectory(device)
add_subdirectory(mesh)
add_subdirectory(io)
add_subdirectory(engine)
add_subdirectory(tasks)
add_subdirectory(train)
add_subdirectory(api)
