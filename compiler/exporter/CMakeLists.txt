# The compiler holds the exporter's scripts, so it finds them however it was installed. They become a
# list of {path, text} that Exporter.cpp includes.
set(entries "")
foreach(name IN ITEMS exporter.py exporting.py tolerance.py)
  set(path ${PROJECT_SOURCE_DIR}/python/kiln/${name})
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${path})
  file(READ ${path} text)
  string(APPEND entries "{\"${name}\", R\"python(${text})python\"},\n")
endforeach()
file(CONFIGURE OUTPUT ${KILN_GENERATED_DIR}/exporter/Scripts.inc CONTENT "@entries@" @ONLY)

kiln_library(KilnExporter KilnEngine KilnModel)
target_include_directories(KilnExporter PRIVATE ${KILN_GENERATED_DIR}/exporter)
