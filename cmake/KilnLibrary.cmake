# Turns a directory into a library.

# Headers that TableGen and flatc write, under the same paths as their sources.
set(KILN_GENERATED_DIR ${PROJECT_BINARY_DIR}/generated)

# Runs before any library is compiled.
add_custom_target(kiln-include-order
  COMMAND ${CMAKE_COMMAND} -DROOT=${PROJECT_SOURCE_DIR}
          -P ${CMAKE_CURRENT_LIST_DIR}/CheckIncludeOrder.cmake
  COMMENT "Checking the include order")

# Lets `target` and its dependants include the current directory by its path from the project's root.
# The include root holds a link to this directory alone, so including a library that is not a declared
# dependency fails to build.
function(kiln_expose_headers target)
  file(RELATIVE_PATH directory ${PROJECT_SOURCE_DIR} ${CMAKE_CURRENT_SOURCE_DIR})
  set(root ${PROJECT_BINARY_DIR}/include/${target})
  get_filename_component(parent ${root}/${directory} DIRECTORY)
  file(MAKE_DIRECTORY ${parent})
  file(CREATE_LINK ${CMAKE_CURRENT_SOURCE_DIR} ${root}/${directory} SYMBOLIC)
  get_target_property(type ${target} TYPE)
  if(type STREQUAL INTERFACE_LIBRARY)
    target_include_directories(${target} INTERFACE ${root})
  else()
    target_include_directories(${target} PUBLIC ${root})
  endif()
endfunction()

# kiln_library(<target> [<dependency>...]): a static library of the directory's sources.
function(kiln_library target)
  file(GLOB sources CONFIGURE_DEPENDS *.cpp)
  add_library(${target} STATIC ${sources})
  target_link_libraries(${target} PUBLIC ${ARGN})
  add_dependencies(${target} kiln-include-order)
  kiln_expose_headers(${target})
endfunction()

# kiln_add_sources(<target> <subdirectory>...): adds the sources of subdirectories to a library.
function(kiln_add_sources target)
  list(TRANSFORM ARGN APPEND /*.cpp OUTPUT_VARIABLE patterns)
  file(GLOB sources CONFIGURE_DEPENDS ${patterns})
  target_sources(${target} PRIVATE ${sources})
endfunction()

# kiln_program(<target> [<dependency>...]): a program of the directory's sources, in build/bin.
function(kiln_program target)
  file(GLOB sources CONFIGURE_DEPENDS *.cpp)
  add_executable(${target} ${sources})
  target_link_libraries(${target} PRIVATE ${ARGN})
  kiln_expose_headers(${target})
endfunction()

# kiln_fallback_library(<target> <macro> <include directory> <file name>): defines the macro as the
# path of the library that this build found, for systems that have none, such as a bare conda
# environment. A portable build holds no path of the machine that built it.
function(kiln_fallback_library target macro includes library)
  if(NOT KILN_PORTABLE)
    get_filename_component(library ${includes}/../lib/${library} ABSOLUTE)
  endif()
  target_compile_definitions(${target} PRIVATE ${macro}="${library}")
endfunction()

# kiln_plugin(<host> <name> <source> <library>...): a plug-in, as runtime/base/SharedLibrary.h describes.
# The sources of the library <host> include its image as "<name>.inc".
function(kiln_plugin host name source)
  add_library(${name} MODULE ${source})
  target_link_libraries(${name} PRIVATE ${ARGN})
  # It may use the runtime's headers, but none of its compiled code.
  target_include_directories(${name} PRIVATE ${PROJECT_SOURCE_DIR})
  set_target_properties(${name} PROPERTIES
    CXX_VISIBILITY_PRESET hidden VISIBILITY_INLINES_HIDDEN ON UNITY_BUILD OFF)
  # Unlike RUNPATH, RPATH lets the loader also search the RPATH of the program.
  target_link_options(${name} PRIVATE -fuse-ld=lld -s LINKER:--as-needed,--disable-new-dtags)
  if(KILN_PORTABLE)
    # The toolchain's compiler and its MPI both add its directory to the search path.
    add_custom_command(TARGET ${name} POST_BUILD COMMAND patchelf --remove-rpath $<TARGET_FILE:${name}>)
  endif()
  set(image ${KILN_GENERATED_DIR}/plugins/${name}.inc)
  add_custom_command(
    OUTPUT ${image}
    COMMAND ${CMAKE_COMMAND} -DINPUT=$<TARGET_FILE:${name}> -DOUTPUT=${image}
            -P ${PROJECT_SOURCE_DIR}/cmake/EmbedBytes.cmake
    DEPENDS ${name})
  target_sources(${host} PRIVATE ${image})
  target_include_directories(${host} PRIVATE ${KILN_GENERATED_DIR}/plugins)
endfunction()
