# The CPU microkernels, as object files that the compiler links with the code it generates. All are
# compiled, whether or not the build machine can execute them.
find_program(KILN_CLANG clang++ HINTS ${LLVM_TOOLS_BINARY_DIR} NO_DEFAULT_PATH REQUIRED)

# kiln_freestanding(<output> <source> <flag>...): an object file or, with -emit-llvm, bitcode.
function(kiln_freestanding output source)
  add_custom_command(
    OUTPUT ${output}
    COMMAND ${KILN_CLANG} -std=c++20 -O2 -Wall -Wextra -Werror -ffreestanding -nostdlibinc -fPIC
            -fno-exceptions -fno-stack-protector -I${PROJECT_SOURCE_DIR} ${ARGN}
            -c ${source} -o ${output} -MD -MF ${output}.d
    DEPENDS ${source}
    DEPFILE ${output}.d)
endfunction()

# kiln_embed(<file>): its bytes as the elements of a C++ array, in <file>.inc.
function(kiln_embed file)
  add_custom_command(
    OUTPUT ${file}.inc
    COMMAND ${CMAKE_COMMAND} -DINPUT=${file} -DOUTPUT=${file}.inc
            -P ${PROJECT_SOURCE_DIR}/cmake/EmbedBytes.cmake
    DEPENDS ${file})
endfunction()

set(root ${KILN_GENERATED_DIR}/KilnMicrokernels)
file(MAKE_DIRECTORY ${root}/kernels/cpu)
add_library(KilnMicrokernels INTERFACE)
target_include_directories(KilnMicrokernels SYSTEM INTERFACE ${root})

# kiln_microkernels(<name> <architecture> <flag>...): cpu/<name>.cpp as kernels/cpu/<name>.o.inc.
# The target's property OBJECTS_<architecture> lists the object files.
function(kiln_microkernels name architecture)
  set(object ${root}/kernels/cpu/${name}.o)
  kiln_freestanding(${object} ${CMAKE_CURRENT_SOURCE_DIR}/cpu/${name}.cpp
                    --target=${architecture}-unknown-linux-gnu -fvisibility=hidden
                    -ffunction-sections -fno-asynchronous-unwind-tables -fno-ident ${ARGN})
  kiln_embed(${object})
  target_sources(KilnMicrokernels PRIVATE ${object}.inc)
  set_property(TARGET KilnMicrokernels APPEND PROPERTY OBJECTS_${architecture} ${object})
endfunction()

kiln_microkernels(Portable x86_64)
kiln_microkernels(Avx2 x86_64 -mavx2 -mfma)
kiln_microkernels(AvxVnni x86_64 -mavxvnni)
kiln_microkernels(Avx512 x86_64 -mavx512bw)
kiln_microkernels(Avx512Bf16 x86_64 -mavx512bf16)
kiln_microkernels(Avx512Vnni x86_64 -mavx512vnni)
kiln_microkernels(Amx x86_64 -mavx512f -mamx-bf16 -mamx-int8)
kiln_microkernels(Neon aarch64)
kiln_microkernels(NeonDot aarch64 -march=armv8-a+dotprod)

add_subdirectory(cuda)
