# `cpack` in the build directory makes a Debian package of each component, in packages/.
set(CPACK_GENERATOR DEB)
set(CPACK_PACKAGE_DIRECTORY ${PROJECT_BINARY_DIR}/packages)
set(CPACK_PACKAGE_NAME kiln)
set(CPACK_PACKAGE_CONTACT "The Kiln project" CACHE STRING "The packages' maintainer")
set(CPACK_PACKAGE_DESCRIPTION_SUMMARY "Ahead-of-time compiler for transformer models")
set(CPACK_STRIP_FILES ON)

set(CPACK_DEB_COMPONENT_INSTALL ON)
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SECTION science)
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
set(CPACK_DEBIAN_PACKAGE_GENERATE_SHLIBS ON)

set(CPACK_DEBIAN_RUNTIME_DESCRIPTION "The program kiln, which runs, trains and serves artifacts.")
# These are loaded on demand: for the hub, for audio, for Parquet, and for several ranks.
set(on_demand "libcurl4, libssl3, libavformat${KILN_AVFORMAT_MAJOR}, libsoxr0")
set(CPACK_DEBIAN_RUNTIME_PACKAGE_SUGGESTS "${on_demand}, kiln-arrow, openmpi-bin | mpich")

set(CPACK_DEBIAN_LIBRARY_PACKAGE_NAME libkiln)
set(CPACK_DEBIAN_LIBRARY_DESCRIPTION "The C library, with its header and its CMake package.")
set(CPACK_DEBIAN_LIBRARY_PACKAGE_SUGGESTS "${on_demand}")

set(CPACK_DEBIAN_ARROW_DESCRIPTION "Apache Arrow's libraries, with which Kiln reads Parquet files.")

set(CPACK_DEBIAN_COMPILER_DESCRIPTION "The program behind `kiln compile`, which makes artifacts.")
set(CPACK_DEBIAN_COMPILER_PACKAGE_DEPENDS
    "kiln-runtime (= ${PROJECT_VERSION}), libcurl4, libssl3, ca-certificates")

include(CPack)
