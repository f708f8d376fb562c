# Cross-compiles for 64-bit Arm with Clang, against what `tools/setup --aarch64` has unpacked.
cmake_path(SET root NORMALIZE ${CMAKE_CURRENT_LIST_DIR}/../.aarch64)
if(NOT EXISTS ${root}/sysroot/installed)
  message(FATAL_ERROR "${root} has no libraries for aarch64. Run `tools/setup --aarch64`.")
endif()

set(CMAKE_SYSTEM_NAME Linux)
set(CMAKE_SYSTEM_PROCESSOR aarch64)
set(CMAKE_C_COMPILER_TARGET aarch64-linux-gnu)
set(CMAKE_CXX_COMPILER_TARGET aarch64-linux-gnu)

set(CMAKE_SYSROOT ${root}/sysroot)
set(CMAKE_FIND_ROOT_PATH_MODE_PROGRAM NEVER)
set(CMAKE_FIND_ROOT_PATH_MODE_LIBRARY ONLY)
set(CMAKE_FIND_ROOT_PATH_MODE_INCLUDE ONLY)
set(CMAKE_FIND_ROOT_PATH_MODE_PACKAGE ONLY)
set(ENV{PKG_CONFIG_SYSROOT_DIR} ${CMAKE_SYSROOT})
set(ENV{PKG_CONFIG_LIBDIR} ${CMAKE_SYSROOT}/usr/lib/aarch64-linux-gnu/pkgconfig)
set(ARROW_DIR ${root}/arrow/pyarrow)
