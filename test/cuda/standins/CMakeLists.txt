# kiln_stand_in(<target> <file name> <source>...): a library in build/test/cuda/lib. It is built on
# NVIDIA's headers and not on the runtime's declarations, so that the two cannot share a mistake.
function(kiln_stand_in target name)
  add_library(${target} SHARED ${ARGN})
  target_include_directories(${target} SYSTEM PRIVATE ${KILN_CUDA_INCLUDE_DIR})
  target_link_options(${target} PRIVATE -fuse-ld=lld)
  # A sanitizer's runtime is in the program, so its symbols are undefined in a library.
  if(NOT CMAKE_CXX_FLAGS_RELEASE MATCHES -fsanitize)
    target_link_options(${target} PRIVATE LINKER:--no-undefined)
  endif()
  set_target_properties(${target} PROPERTIES OUTPUT_NAME ${name} PREFIX "" SUFFIX ""
                        LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/test/cuda/lib)
  add_dependencies(kiln-stand-ins ${target})
endfunction()

add_custom_target(kiln-stand-ins)
kiln_stand_in(KilnStandInDriver libcuda.so.1
              Machine.cpp DriverDevices.cpp DriverKernels.cpp DriverMemory.cpp DriverStreams.cpp)
kiln_expose_headers(KilnStandInDriver)
target_link_libraries(KilnStandInDriver PUBLIC KilnPtx)
kiln_stand_in(KilnStandInBlas libcublasLt.so.13 BlasLt.cpp Matmul.cpp)
kiln_stand_in(KilnStandInNccl libnccl.so.2 Nccl.cpp)
target_link_libraries(KilnStandInBlas PRIVATE KilnStandInDriver)
target_link_libraries(KilnStandInNccl PRIVATE KilnStandInDriver)
