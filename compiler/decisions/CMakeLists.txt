# The shipped decision files become a list of {name, text} that DecisionFile.cpp includes.
file(GLOB shipped CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/human_decisions/compiler_configs/*.json)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${shipped})
set(entries "")
foreach(path IN LISTS shipped)
  get_filename_component(name ${path} NAME)
  file(READ ${path} text)
  string(APPEND entries "{\"${name}\", R\"json(${text})json\"},\n")
endforeach()
file(CONFIGURE OUTPUT ${KILN_GENERATED_DIR}/decisions/ShippedFiles.inc CONTENT "@entries@" @ONLY)

kiln_library(KilnDecisions KilnBase KilnSchema)
target_include_directories(KilnDecisions PRIVATE ${KILN_GENERATED_DIR}/decisions)
target_compile_definitions(KilnDecisions PRIVATE KILN_VERSION="${PROJECT_VERSION}")
