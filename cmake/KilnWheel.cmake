# The compiled parts of the wheel. The programs go into kiln/bin, where they find each other, the
# libraries in kiln/lib, and Arrow's libraries in the package pyarrow, if that is installed.

# kiln_install_in_wheel(<target> <directory> <the way from there to site-packages>)
function(kiln_install_in_wheel target directory packages)
  # Unlike RUNPATH, RPATH also serves the libraries that those libraries need.
  set_target_properties(${target} PROPERTIES
    INSTALL_RPATH "$ORIGIN/${packages}/kiln/lib;$ORIGIN/${packages}/pyarrow")
  target_link_options(${target} PRIVATE LINKER:--disable-new-dtags)
  install(TARGETS ${target} DESTINATION ${directory})
  # auditwheel bundles what a portable wheel links.
  if(NOT KILN_PORTABLE)
    install(CODE "set(binary $<TARGET_FILE:${target}>)")
    install(SCRIPT cmake/BundleLibraries.cmake)
  endif()
endfunction()

function(kiln_install_program_in_wheel program)
  kiln_install_in_wheel(${program} kiln/bin ../..)
  install(PROGRAMS python/launcher.py DESTINATION ${SKBUILD_SCRIPTS_DIR} RENAME ${program})
endfunction()

kiln_install_in_wheel(kiln-python kiln ..)
kiln_install_program_in_wheel(kiln)
if(KILN_COMPILER)
  kiln_install_program_in_wheel(kiln-compile)
endif()
