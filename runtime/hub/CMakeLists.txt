# Only the headers: the library is loaded when the first request is made.
find_path(CURL_INCLUDE_DIR curl/curl.h REQUIRED)

kiln_library(KilnHub KilnBase)
target_include_directories(KilnHub SYSTEM PRIVATE ${CURL_INCLUDE_DIR})
target_compile_definitions(KilnHub PRIVATE KILN_USER_AGENT="kiln/${PROJECT_VERSION}")

# Where this build's own libcurl is, for systems that have none, such as a bare conda environment.
get_filename_component(curl_library ${CURL_INCLUDE_DIR}/../lib/libcurl.so.4 ABSOLUTE)
target_compile_definitions(KilnHub PRIVATE KILN_CURL_LIBRARY="${curl_library}")
