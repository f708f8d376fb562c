# What `cmake --install` puts where, in the components `runtime` and `compiler`.
include(GNUInstallDirs)
include(CMakePackageConfigHelpers)

set(CMAKE_INSTALL_DEFAULT_COMPONENT_NAME runtime)
# LLVM, and all libraries of a conda toolchain, lie outside the loader's own folders.
set_target_properties(kiln libkiln PROPERTIES INSTALL_RPATH_USE_LINK_PATH ON)
install(TARGETS kiln)
install(TARGETS libkiln EXPORT Kiln INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
install(FILES runtime/api/kiln.h DESTINATION ${CMAKE_INSTALL_INCLUDEDIR}/kiln)
install(FILES LICENSE DESTINATION ${CMAKE_INSTALL_DATADIR}/doc/kiln-runtime RENAME copyright)

set(package_folder ${CMAKE_INSTALL_LIBDIR}/cmake/Kiln)
write_basic_package_version_file(KilnConfigVersion.cmake COMPATIBILITY SameMajorVersion)
install(EXPORT Kiln NAMESPACE Kiln:: FILE KilnConfig.cmake DESTINATION ${package_folder})
install(FILES ${PROJECT_BINARY_DIR}/KilnConfigVersion.cmake DESTINATION ${package_folder})

if(KILN_COMPILER)
  set(CMAKE_INSTALL_DEFAULT_COMPONENT_NAME compiler)
  set_target_properties(kiln-compile PROPERTIES INSTALL_RPATH_USE_LINK_PATH ON)
  install(TARGETS kiln-compile)
  install(DIRECTORY human_decisions DESTINATION ${CMAKE_INSTALL_DATADIR}/kiln)
  install(FILES LICENSE DESTINATION ${CMAKE_INSTALL_DATADIR}/doc/kiln-compiler RENAME copyright)
endif()
