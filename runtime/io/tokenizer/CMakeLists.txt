# Linked statically where the archive exists, so that `kiln` starts faster and is self-contained.
find_library(UTF8PROC_LIBRARY NAMES libutf8proc.a utf8proc REQUIRED)
find_path(UTF8PROC_INCLUDE_DIR utf8proc.h REQUIRED)
find_library(PCRE2_LIBRARY NAMES libpcre2-8.a pcre2-8 REQUIRED)
find_path(PCRE2_INCLUDE_DIR pcre2.h REQUIRED)
find_path(XXHASH_INCLUDE_DIR xxhash.h REQUIRED)

kiln_library(KilnTokenizer KilnConfig ${UTF8PROC_LIBRARY} ${PCRE2_LIBRARY})
target_include_directories(KilnTokenizer SYSTEM PRIVATE
  ${UTF8PROC_INCLUDE_DIR} ${PCRE2_INCLUDE_DIR} ${XXHASH_INCLUDE_DIR})
