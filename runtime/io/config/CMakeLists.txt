# Each file of keys/ becomes one row of the array that ConfigObject.cpp includes.
file(GLOB topics CONFIGURE_DEPENDS keys/*.json)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${topics})
set(rows "")
foreach(path IN LISTS topics)
  get_filename_component(topic ${path} NAME_WE)
  file(READ ${path} text)
  string(APPEND rows "{\"${topic}\", R\"json(${text})json\"},\n")
endforeach()
file(CONFIGURE OUTPUT ${KILN_GENERATED_DIR}/config/KeyTables.inc CONTENT "@rows@" @ONLY)

kiln_library(KilnConfig KilnBase)
target_include_directories(KilnConfig PRIVATE ${KILN_GENERATED_DIR}/config)
