# The compiled parts of the wheel. `kiln` itself is a script of the environment, so that it starts
# without Python. The libraries that the compiler and the module link go into kiln/lib.
# Arrow's libraries are found in the package pyarrow, if that is installed.

# kiln_install_in_wheel(<target> <directory> <the way from there to site-packages>)
function(kiln_install_in_wheel target directory packages)
  # Unlike RUNPATH, RPATH also serves the libraries that those libraries need.
  set_target_properties(${target} PROPERTIES
    INSTALL_RPATH "$ORIGIN/${packages}/kiln/lib;$ORIGIN/${packages}/pyarrow")
  target_link_options(${target} PRIVATE LINKER:--disable-new-dtags)
  install(TARGETS ${target} DESTINATION ${directory})
  install(CODE "set(binary $<TARGET_FILE:${target}>)")
  install(SCRIPT cmake/BundleLibraries.cmake)
endfunction()

find_package(Python REQUIRED COMPONENTS Interpreter)
set(packages ../lib/python${Python_VERSION_MAJOR}.${Python_VERSION_MINOR}/site-packages)
set_target_properties(kiln PROPERTIES INSTALL_RPATH_USE_LINK_PATH ON
                                      INSTALL_RPATH $ORIGIN/${packages}/pyarrow)
install(TARGETS kiln DESTINATION ${SKBUILD_SCRIPTS_DIR})
kiln_install_in_wheel(kiln-python kiln ..)
if(KILN_COMPILER)
  kiln_install_in_wheel(kiln-compile kiln/bin ../..)
endif()
