find_path(BOOST_INCLUDE_DIR boost/asio/as_tuple.hpp REQUIRED)

set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS openapi.json)
file(READ openapi.json document)
string(CONFIGURE "${document}" document @ONLY)
file(CONFIGURE OUTPUT ${KILN_GENERATED_DIR}/serve/OpenApi.inc CONTENT "R\"json(@document@)json\"" @ONLY)

kiln_library(KilnServe KilnApi)
target_include_directories(KilnServe SYSTEM PRIVATE ${BOOST_INCLUDE_DIR})
target_include_directories(KilnServe PRIVATE ${KILN_GENERATED_DIR}/serve)
target_compile_definitions(KilnServe PRIVATE KILN_VERSION="${PROJECT_VERSION}")
# Beast takes longer to compile than the rest of the library.
set_source_files_properties(HttpServer.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
