kiln_library(KilnApi KilnTrain)
target_compile_definitions(KilnApi PRIVATE KILN_VERSION="${PROJECT_VERSION}")

# libkiln exports the functions of kiln.h and nothing else.
add_library(libkiln SHARED $<TARGET_OBJECTS:KilnApi>)
target_link_libraries(libkiln PRIVATE KilnTrain)
target_link_options(libkiln PRIVATE -fuse-ld=lld
                    LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/libkiln.map)
set_target_properties(libkiln PROPERTIES
  OUTPUT_NAME kiln EXPORT_NAME kiln LINKER_LANGUAGE CXX
  VERSION ${PROJECT_VERSION} SOVERSION ${PROJECT_VERSION_MAJOR}
  LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)

# Callers include it as <kiln/kiln.h>, in the build as when it is installed.
set(root ${PROJECT_BINARY_DIR}/include/libkiln)
file(MAKE_DIRECTORY ${root}/kiln)
file(CREATE_LINK ${CMAKE_CURRENT_SOURCE_DIR}/kiln.h ${root}/kiln/kiln.h SYMBOLIC)
target_include_directories(libkiln INTERFACE $<BUILD_INTERFACE:${root}>)
