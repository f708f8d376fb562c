# The compiled parts of the wheel. `kiln` itself is a script of the environment, so that it starts
# without Python. The libraries that the compiler and the module link go into kiln/lib.

# kiln_install_in_wheel(<target> <folder> <the way from there to kiln/lib>)
function(kiln_install_in_wheel target folder libraries)
  # Unlike RUNPATH, RPATH also serves the libraries that those libraries need.
  set_target_properties(${target} PROPERTIES INSTALL_RPATH $ORIGIN/${libraries})
  target_link_options(${target} PRIVATE LINKER:--disable-new-dtags)
  install(TARGETS ${target} DESTINATION ${folder})
  install(CODE "set(binary $<TARGET_FILE:${target}>)")
  install(SCRIPT cmake/BundleLibraries.cmake)
endfunction()

set_target_properties(kiln PROPERTIES INSTALL_RPATH_USE_LINK_PATH ON)
install(TARGETS kiln DESTINATION ${SKBUILD_SCRIPTS_DIR})
kiln_install_in_wheel(kiln-python kiln lib)
if(KILN_COMPILER)
  kiln_install_in_wheel(kiln-compile kiln/bin ../lib)
endif()
