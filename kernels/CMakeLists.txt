# The register tiles, as LLVM bitcode that the compiler inlines into the code it generates. Every
# tile is compiled whatever the build machine can execute.
find_program(KILN_CLANG clang++ HINTS ${LLVM_TOOLS_BINARY_DIR} NO_DEFAULT_PATH REQUIRED)

# kiln_bitcode(<output> <source> <flag>...)
function(kiln_bitcode output source)
  add_custom_command(
    OUTPUT ${output}
    COMMAND ${KILN_CLANG} -std=c++20 -O2 -Wall -Wextra -Werror -ffreestanding -nostdlibinc -fPIC
            -fno-exceptions -fno-stack-protector -I${PROJECT_SOURCE_DIR} ${ARGN}
            -emit-llvm -c ${source} -o ${output} -MD -MF ${output}.d
    DEPENDS ${source}
    DEPFILE ${output}.d)
endfunction()

set(root ${KILN_GENERATED_DIR}/KilnTiles)
file(MAKE_DIRECTORY ${root}/kernels/cpu)
add_library(KilnTiles INTERFACE)
target_include_directories(KilnTiles SYSTEM INTERFACE ${root})

# kiln_tiles(<name> <source> <flag>...): the bytes of the bitcode, as kernels/cpu/<name>.bc.inc.
function(kiln_tiles name source)
  set(bitcode ${root}/kernels/cpu/${name}.bc)
  kiln_bitcode(${bitcode} ${CMAKE_CURRENT_SOURCE_DIR}/cpu/${source} ${ARGN})
  add_custom_command(
    OUTPUT ${bitcode}.inc
    COMMAND ${CMAKE_COMMAND} -DINPUT=${bitcode} -DOUTPUT=${bitcode}.inc
            -P ${PROJECT_SOURCE_DIR}/cmake/EmbedBytes.cmake
    DEPENDS ${bitcode})
  target_sources(KilnTiles PRIVATE ${bitcode}.inc)
endfunction()

set(x86 --target=x86_64-unknown-linux-gnu)
kiln_tiles(PortableX86 Portable.cpp ${x86})
kiln_tiles(PortableArm Portable.cpp --target=aarch64-unknown-linux-gnu)
kiln_tiles(Avx2 Avx2.cpp ${x86} -mavx2 -mfma)
kiln_tiles(Avx512 Avx512.cpp ${x86} -mavx512f)
kiln_tiles(Avx512Bf16 Avx512Bf16.cpp ${x86} -mavx512bf16)

add_subdirectory(cuda)
