# Linked statically where the archive exists, so that `kiln` starts sooner and travels alone.
find_library(UTF8PROC_LIBRARY NAMES libutf8proc.a utf8proc REQUIRED)
find_path(UTF8PROC_INCLUDE_DIR utf8proc.h REQUIRED)

kiln_library(KilnText KilnConfig ${UTF8PROC_LIBRARY})
target_include_directories(KilnText SYSTEM PRIVATE ${UTF8PROC_INCLUDE_DIR})
