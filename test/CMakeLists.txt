# Apache Arrow is there.
set(CMAKE_BUILD_RPATH ${PROJECT_BINARY_DIR}/lib/kiln)

add_subdirectory(unit)
add_subdirectory(cuda)
add_subdirectory(fuzz)
if(KILN_COMPILER)
  add_subdirectory(lit)
  add_subdirectory(microkernels)
  add_subdirectory(ops)
endif()
