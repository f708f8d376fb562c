# Fails if a source file includes a header of a later layer. Run it as
#   cmake -DROOT=<source directory> -P CheckIncludeOrder.cmake
#
# A library sees only the headers of the libraries that it links (see KilnLibrary.cmake). This check
# makes sure that no link, and no relative path, goes against the order below.
cmake_minimum_required(VERSION 3.25)

set(layers
  runtime/base runtime/pef runtime/device runtime/mesh runtime/io runtime/engine runtime/tasks
  runtime/train runtime/api kernels dialects passes compiler tools python)

# Sets `result` to the index of the layer that holds `path`, or to -1.
function(find_layer path result)
  string(REGEX MATCH "^(runtime/)?[^/]+" layer ${path})
  list(FIND layers ${layer} index)
  set(${result} ${index} PARENT_SCOPE)
endfunction()

list(TRANSFORM layers REPLACE "/.*" "" OUTPUT_VARIABLE directories)
list(REMOVE_DUPLICATES directories)
foreach(directory IN LISTS directories)
  file(GLOB_RECURSE sources RELATIVE ${ROOT} ${ROOT}/${directory}/*.h ${ROOT}/${directory}/*.cpp)
  foreach(source IN LISTS sources)
    find_layer(${source} own)
    if(own EQUAL -1)
      message(SEND_ERROR "${source} is in no layer. Add its directory to ${CMAKE_CURRENT_LIST_FILE}.")
      continue()
    endif()
    cmake_path(GET source PARENT_PATH parent)
    file(STRINGS ${ROOT}/${source} includes REGEX "^ *# *include")
    list(TRANSFORM includes REPLACE "^[^\"<]*[\"<]([^\">]+).*" "\\1")
    foreach(header IN LISTS includes)
      if(header MATCHES "^\\.")
        cmake_path(SET header NORMALIZE ${parent}/${header})
      endif()
      find_layer(${header} other)
      if(other GREATER own)
        list(GET layers ${own} early)
        list(GET layers ${other} late)
        message(SEND_ERROR "${source} includes ${header}, but ${early} must not depend on ${late}. "
                           "See docs/architecture.md for the order of the layers.")
      endif()
    endforeach()
  endforeach()
endforeach()
