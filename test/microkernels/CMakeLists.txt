# The x86 microkernels, compiled against a scalar model of their intrinsics so that they run on any
# CPU. `kiln compile --tile_model` links Model.o in place of the real ones.
set(model ${CMAKE_CURRENT_BINARY_DIR}/Model.o)
kiln_freestanding(${model} ${CMAKE_CURRENT_SOURCE_DIR}/Model.cpp -I${CMAKE_CURRENT_SOURCE_DIR}
                  -DKILN_INTRINSICS_MODEL -O1 -fvisibility=hidden -Wno-psabi)
add_custom_target(KilnIntrinsicsModel ALL DEPENDS ${model})

# kiln_bare_program(<name> <source> <architecture> <object>...): a program without a C library, so
# that no cross toolchain is needed.
function(kiln_bare_program name source architecture)
  set(program ${CMAKE_CURRENT_BINARY_DIR}/${name})
  set(target --target=${architecture}-unknown-linux-gnu)
  kiln_freestanding(${program}.test.o ${CMAKE_CURRENT_SOURCE_DIR}/${source} ${target})
  add_custom_command(
    OUTPUT ${program}
    COMMAND ${KILN_CLANG} ${target} -fuse-ld=lld -static -nostdlib ${program}.test.o ${ARGN}
            -o ${program}
    DEPENDS ${program}.test.o ${ARGN})
  add_custom_target(KilnBare-${name} ALL DEPENDS ${program})
  add_dependencies(KilnBare-${name} KilnMicrokernels KilnIntrinsicsModel)
endfunction()

get_target_property(x86 KilnMicrokernels OBJECTS_x86_64)
get_target_property(arm KilnMicrokernels OBJECTS_aarch64)
kiln_bare_program(replay Replay.cpp aarch64)
kiln_bare_program(x86_64 Exactness.cpp x86_64 ${x86})
kiln_bare_program(aarch64 Exactness.cpp aarch64 ${arm})
if(CMAKE_SYSTEM_PROCESSOR STREQUAL x86_64)
  kiln_bare_program(model Exactness.cpp x86_64 ${model})
endif()

find_package(GTest REQUIRED)
add_executable(kiln-test-microkernels SelectionTest.cpp)
target_link_libraries(kiln-test-microkernels PRIVATE KilnCpuBackend GTest::gmock GTest::gtest_main)
set_target_properties(kiln-test-microkernels PROPERTIES
  RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
add_test(NAME microkernels COMMAND kiln-test-microkernels)
