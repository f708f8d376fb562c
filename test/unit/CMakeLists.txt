find_package(GTest REQUIRED)

# kiln_unit_tests(<directory> <dependency>...): one test program of the sources in <directory>.
function(kiln_unit_tests directory)
  file(GLOB sources CONFIGURE_DEPENDS ${directory}/*.cpp)
  set(target kiln-test-${directory})
  add_executable(${target} ${sources})
  target_link_libraries(${target} PRIVATE ${ARGN} GTest::gmock GTest::gtest_main)
  # Test bodies run once, so optimising them costs more time than it saves.
  target_compile_options(${target} PRIVATE -O0)
  set_target_properties(${target} PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/test/unit)
  add_test(NAME ${directory} COMMAND ${target})
endfunction()

add_subdirectory(fixtures)
kiln_unit_tests(pef KilnArtifactWriter KilnTestFixtures)
kiln_unit_tests(device KilnDevice KilnArtifactWriter KilnTestFixtures)
kiln_unit_tests(hub KilnHub KilnTestFixtures)
kiln_unit_tests(checkpoint KilnModel KilnTestFixtures)
kiln_unit_tests(tokenizer KilnTokenizer KilnTestFixtures)
kiln_unit_tests(data KilnData KilnTestFixtures)
kiln_unit_tests(engine KilnEngine KilnTestFixtures)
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
kiln_unit_tests(profile KilnProfile KilnTestFixtures)
