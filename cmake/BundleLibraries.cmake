# An install script: copies the libraries that ${binary} links into the wheel, but for those of C
# and C++. A wheel holds no links, so each is stored once, under the name that the loader asks for.
file(GET_RUNTIME_DEPENDENCIES
  MODULES ${binary}
  RESOLVED_DEPENDENCIES_VAR libraries
  CONFLICTING_DEPENDENCIES_PREFIX twice
  PRE_EXCLUDE_REGEXES "^ld-linux" "^lib(c|m|dl|rt|pthread|gcc_s|stdc\\+\\+)\\.so")
# Debian reaches LLVM by two paths.
foreach(name IN LISTS twice_FILENAMES)
  list(GET twice_${name} 0 library)
  list(APPEND libraries ${library})
endforeach()

foreach(library IN LISTS libraries)
  get_filename_component(name ${library} NAME)
  file(REAL_PATH ${library} file)
  file(INSTALL ${file} DESTINATION ${CMAKE_INSTALL_PREFIX}/kiln/lib RENAME ${name})
endforeach()
