find_package(GTest REQUIRED)

# kiln_unit_tests(<folder> <dependency>...): one test program of the sources in <folder>.
function(kiln_unit_tests folder)
  file(GLOB sources CONFIGURE_DEPENDS ${folder}/*.cpp)
  set(target kiln-test-${folder})
  add_executable(${target} ${sources})
  target_link_libraries(${target} PRIVATE ${ARGN} GTest::gmock GTest::gtest_main)
  # Test bodies run once, so optimising them costs more time than it saves.
  target_compile_options(${target} PRIVATE -O0)
  set_target_properties(${target} PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/test/unit)
  add_test(NAME ${folder} COMMAND ${target})
endfunction()

add_subdirectory(fixtures)
kiln_unit_tests(pef KilnArtifactWriter KilnTestFixtures)
kiln_unit_tests(device KilnDevice KilnArtifactWriter KilnTestFixtures)
kiln_unit_tests(hub KilnHub KilnTestFixtures)
kiln_unit_tests(checkpoint KilnCheckpoint KilnTestFixtures)
kiln_unit_tests(text KilnText)
kiln_unit_tests(data KilnData KilnTestFixtures)
kiln_unit_tests(tasks KilnTasks KilnTestFixtures)
kiln_unit_tests(train KilnTrain KilnTestFixtures)
kiln_unit_tests(decisions KilnDecisions)
target_compile_definitions(kiln-test-decisions PRIVATE KILN_SOURCE_DIR="${PROJECT_SOURCE_DIR}")
kiln_unit_tests(flags KilnFlags)

# The stored artifacts need no compiler, so the sanitizers' builds run this too.
if(CMAKE_SYSTEM_PROCESSOR STREQUAL x86_64)
  set(stored ${CMAKE_CURRENT_BINARY_DIR}/format1)
  file(ARCHIVE_EXTRACT INPUT ${PROJECT_SOURCE_DIR}/test/compatibility/format1.tar.gz
       DESTINATION ${stored})
  kiln_unit_tests(api libkiln)
  target_compile_definitions(kiln-test-api PRIVATE KILN_STORED="${stored}")
endif()

kiln_unit_tests(tiles KilnDevice)
target_include_directories(kiln-test-tiles PRIVATE ${PROJECT_SOURCE_DIR})
# kiln_test_tile(<name> <source> <flag>...): links a tile's source into the test as tile<name>.
function(kiln_test_tile name source)
  add_library(KilnTile${name} OBJECT ${PROJECT_SOURCE_DIR}/kernels/cpu/${source}.cpp)
  target_compile_options(KilnTile${name} PRIVATE -I${PROJECT_SOURCE_DIR} -DkilnTileF32=tile${name}
                         -DkilnTileBf16=tile${name} ${ARGN})
  set_target_properties(KilnTile${name} PROPERTIES UNITY_BUILD OFF EXPORT_COMPILE_COMMANDS OFF)
  target_link_libraries(kiln-test-tiles PRIVATE KilnTile${name})
endfunction()
kiln_test_tile(Portable Portable)
if(CMAKE_SYSTEM_PROCESSOR STREQUAL x86_64)
  kiln_test_tile(Avx2 Avx2 -mavx2 -mfma)
  kiln_test_tile(Avx512 Avx512 -mavx512f)
  kiln_test_tile(Avx512Bf16 Avx512Bf16 -mavx512bf16)
  kiln_test_tile(ModelAvx512 Avx512 -I${PROJECT_SOURCE_DIR}/test/tiles -Wno-psabi -O0)
  kiln_test_tile(ModelAvx512Bf16 Avx512Bf16 -I${PROJECT_SOURCE_DIR}/test/tiles -Wno-psabi -O0)
endif()
