# Linked statically where the archives exist, so that `kiln` starts faster and is self-contained.
find_library(CSV_LIBRARY NAMES libcsv.a csv REQUIRED)
find_path(CSV_INCLUDE_DIR csv.h REQUIRED)
find_library(YAML_LIBRARY NAMES libyaml.a yaml REQUIRED)
find_path(YAML_INCLUDE_DIR yaml.h REQUIRED)

# conda-forge's iconv is a library of its own.
find_package(Iconv REQUIRED)

kiln_library(KilnData KilnBase KilnHub KilnPef KilnTokenizer ${CSV_LIBRARY} ${YAML_LIBRARY} Iconv::Iconv)
target_include_directories(KilnData SYSTEM PRIVATE ${CSV_INCLUDE_DIR} ${YAML_INCLUDE_DIR})

# Arrow's libraries come from the pyarrow wheel, and depend only on the C and C++ libraries.
# tools/setup installs it in .arrow/, and pip installs it in a wheel's build environment.
find_path(ARROW_DIR include/parquet/arrow/reader.h HINTS ${PROJECT_SOURCE_DIR}/.arrow
          PATHS ${CMAKE_PREFIX_PATH} PATH_SUFFIXES pyarrow REQUIRED)
file(GLOB arrow_libraries ${ARROW_DIR}/libparquet.so.* ${ARROW_DIR}/libarrow.so.*)
set(KILN_ARROW_LIBRARIES ${arrow_libraries} CACHE INTERNAL "")
file(STRINGS ${ARROW_DIR}/include/arrow/util/config.h arrow_version REGEX "ARROW_VERSION_STRING")
string(REGEX MATCH "[0-9]+\\.[0-9]+" arrow_version "${arrow_version}")
target_compile_definitions(KilnData PRIVATE KILN_ARROW_VERSION="${arrow_version}")

kiln_plugin(KilnData KilnArrowPlugin arrow/Plugin.cpp ${arrow_libraries} nlohmann_json::nlohmann_json)
target_include_directories(KilnArrowPlugin SYSTEM PRIVATE ${ARROW_DIR}/include)

# The plugin embeds no path of this machine. A program finds Arrow in lib/kiln/ under its prefix or
# the build directory. Unlike RUNPATH, the program's RPATH also applies to a plugin.
set_target_properties(KilnArrowPlugin PROPERTIES SKIP_BUILD_RPATH ON)
target_link_options(KilnData INTERFACE LINKER:--disable-new-dtags)
file(MAKE_DIRECTORY ${PROJECT_BINARY_DIR}/lib/kiln)
foreach(library IN LISTS arrow_libraries)
  cmake_path(GET library FILENAME name)
  file(CREATE_LINK ${library} ${PROJECT_BINARY_DIR}/lib/kiln/${name} SYMBOLIC)
endforeach()
