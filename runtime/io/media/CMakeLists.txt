# Linked statically where the archives exist, so that `kiln` starts faster and is self-contained.
find_library(JPEG_ARCHIVE NAMES libjpeg.a jpeg REQUIRED)
find_library(PNG_ARCHIVE NAMES libpng16.a png16 REQUIRED)
find_library(ZLIB_ARCHIVE NAMES libz.a z REQUIRED)
# Debian's archives of these two cannot go into a shared library.
find_library(JPEG_SHARED jpeg REQUIRED)
find_library(PNG_SHARED png16 REQUIRED)
set(is_program "$<STREQUAL:$<TARGET_PROPERTY:TYPE>,EXECUTABLE>")
find_path(JPEG_INCLUDE_DIR jpeglib.h REQUIRED)
find_path(PNG_INCLUDE_DIR png.h REQUIRED)
# Only the header: the library is loaded when an audio file first needs resampling.
find_path(SOXR_INCLUDE_DIR soxr.h REQUIRED)

kiln_library(KilnMedia KilnConfig $<IF:${is_program},${JPEG_ARCHIVE},${JPEG_SHARED}>
             $<IF:${is_program},${PNG_ARCHIVE},${PNG_SHARED}> ${ZLIB_ARCHIVE})
target_include_directories(KilnMedia SYSTEM PRIVATE ${JPEG_INCLUDE_DIR} ${PNG_INCLUDE_DIR}
                           ${SOXR_INCLUDE_DIR} ${EIGEN_INCLUDE_DIR})
kiln_fallback_library(KilnMedia KILN_SOXR_LIBRARY ${SOXR_INCLUDE_DIR} libsoxr.so.0)

pkg_check_modules(FFMPEG REQUIRED IMPORTED_TARGET libavformat libavcodec libavutil)
kiln_plugin(KilnMedia KilnAudioPlugin ffmpeg/Plugin.cpp PkgConfig::FFMPEG)
string(REGEX MATCH "^[0-9]+" avformat_major ${FFMPEG_libavformat_VERSION})
set(KILN_AVFORMAT_MAJOR ${avformat_major} CACHE INTERNAL "")
target_compile_definitions(KilnMedia PRIVATE KILN_AVFORMAT_MAJOR="${avformat_major}")
if(KILN_PORTABLE)
  target_compile_definitions(KilnMedia PRIVATE
    KILN_BUNDLED_AVFORMAT="libavformat-kiln.so.${avformat_major}")
endif()
