# Only the headers: the libraries are loaded when they are first needed.
find_path(CURL_INCLUDE_DIR curl/curl.h REQUIRED)
find_path(CRYPTO_INCLUDE_DIR openssl/evp.h REQUIRED)

kiln_library(KilnHub KilnBase)
target_include_directories(KilnHub SYSTEM PRIVATE ${CURL_INCLUDE_DIR} ${CRYPTO_INCLUDE_DIR})
target_compile_definitions(KilnHub PRIVATE KILN_USER_AGENT="kiln/${PROJECT_VERSION}")

# Fallback paths to the libraries used in this build, for systems that have none, such as a bare
# conda environment.
get_filename_component(curl_library ${CURL_INCLUDE_DIR}/../lib/libcurl.so.4 ABSOLUTE)
get_filename_component(crypto_library ${CRYPTO_INCLUDE_DIR}/../lib/libcrypto.so.3 ABSOLUTE)
target_compile_definitions(KilnHub PRIVATE KILN_CURL_LIBRARY="${curl_library}"
                                           KILN_CRYPTO_LIBRARY="${crypto_library}")
