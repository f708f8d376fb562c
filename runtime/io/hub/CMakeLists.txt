# Only the headers: the libraries are loaded when they are first needed.
find_path(CURL_INCLUDE_DIR curl/curl.h REQUIRED)
find_path(CRYPTO_INCLUDE_DIR openssl/evp.h REQUIRED)

kiln_library(KilnHub KilnBase)
target_include_directories(KilnHub SYSTEM PRIVATE ${CURL_INCLUDE_DIR} ${CRYPTO_INCLUDE_DIR})
target_compile_definitions(KilnHub PRIVATE KILN_USER_AGENT="kiln/${PROJECT_VERSION}")
kiln_fallback_library(KilnHub KILN_CURL_LIBRARY ${CURL_INCLUDE_DIR} libcurl.so.4)
kiln_fallback_library(KilnHub KILN_CRYPTO_LIBRARY ${CRYPTO_INCLUDE_DIR} libcrypto.so.3)
