add_subdirectory(peak)
if(KILN_COMPILER)
  add_subdirectory(kiln-opt)
endif()
