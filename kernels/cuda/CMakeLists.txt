# The hand-written device code, as the bytes of its bitcode in kernels/cuda/Kernels.bc.inc. It is
# optimised only once it has been inlined into a generated kernel.
set(root ${KILN_GENERATED_DIR}/KilnDeviceCode)
set(bitcode ${root}/kernels/cuda/Kernels.bc)
file(MAKE_DIRECTORY ${root}/kernels/cuda)
kiln_freestanding(${bitcode} ${CMAKE_CURRENT_SOURCE_DIR}/Kernels.cpp -emit-llvm
                  @${CMAKE_CURRENT_SOURCE_DIR}/compile_flags.txt)
kiln_embed(${bitcode})

add_library(KilnDeviceCode INTERFACE ${bitcode}.inc)
target_include_directories(KilnDeviceCode SYSTEM INTERFACE ${root})
kiln_expose_headers(KilnDeviceCode)
