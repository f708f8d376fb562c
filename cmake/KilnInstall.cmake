# What `cmake --install` puts where, in the components `runtime`, `library`, `compiler`
# and `arrow`.
include(GNUInstallDirs)
include(CMakePackageConfigHelpers)

# kiln_component(<name> <package> <target> <argument of install(TARGETS)>...): begins a component.
macro(kiln_component name package target)
  set(CMAKE_INSTALL_DEFAULT_COMPONENT_NAME ${name})
  # LLVM, and all libraries of a conda toolchain, lie outside the loader's own directories. A path that
  # CMake has to change when it installs is padded with empty entries, which mean the current one.
  set_target_properties(${target} PROPERTIES
    INSTALL_RPATH $ORIGIN/../lib/kiln INSTALL_RPATH_USE_LINK_PATH ON BUILD_WITH_INSTALL_RPATH ON)
  install(TARGETS ${target} ${ARGN})
  install(FILES LICENSE DESTINATION ${CMAKE_INSTALL_DATADIR}/doc/${package} RENAME copyright)
endmacro()

kiln_component(runtime kiln-runtime kiln)

kiln_component(library libkiln libkiln EXPORT Kiln INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
install(FILES runtime/api/kiln.h DESTINATION ${CMAKE_INSTALL_INCLUDEDIR}/kiln)
set(package_directory ${CMAKE_INSTALL_LIBDIR}/cmake/Kiln)
write_basic_package_version_file(KilnConfigVersion.cmake COMPATIBILITY SameMajorVersion)
install(EXPORT Kiln NAMESPACE Kiln:: FILE KilnConfig.cmake DESTINATION ${package_directory})
install(FILES ${PROJECT_BINARY_DIR}/KilnConfigVersion.cmake DESTINATION ${package_directory})

install(FILES ${KILN_ARROW_LIBRARIES} DESTINATION lib/kiln COMPONENT arrow)

if(KILN_COMPILER)
  kiln_component(compiler kiln-compiler kiln-compile)
  install(DIRECTORY human_decisions DESTINATION ${CMAKE_INSTALL_DATADIR}/kiln)
endif()
