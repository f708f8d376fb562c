find_program(FLATC flatc REQUIRED)
find_path(FLATBUFFERS_INCLUDE_DIR flatbuffers/flatbuffers.h REQUIRED)

set(schema_root ${KILN_GENERATED_DIR}/schema)
set(schema_header ${schema_root}/runtime/pef/Program_generated.h)
add_custom_command(
  OUTPUT ${schema_header}
  COMMAND ${FLATC} --cpp --cpp-std c++17 --scoped-enums --gen-object-api
          -o ${schema_root}/runtime/pef ${CMAKE_CURRENT_SOURCE_DIR}/Program.fbs
  DEPENDS Program.fbs)
add_library(KilnSchema INTERFACE ${schema_header})
target_include_directories(KilnSchema SYSTEM INTERFACE ${schema_root} ${FLATBUFFERS_INCLUDE_DIR})

find_path(XXHASH_INCLUDE_DIR xxhash.h REQUIRED)

kiln_library(KilnPef KilnBase KilnSchema)
target_include_directories(KilnPef SYSTEM PRIVATE ${XXHASH_INCLUDE_DIR})
set_source_files_properties(Xxh3Avx2.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
if(CMAKE_SYSTEM_PROCESSOR STREQUAL "x86_64")
  set_source_files_properties(Xxh3Avx2.cpp PROPERTIES COMPILE_OPTIONS -mavx2)
endif()
