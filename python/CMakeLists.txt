find_package(Python 3.11 REQUIRED COMPONENTS Interpreter Development.Module)
execute_process(COMMAND ${Python_EXECUTABLE} -m nanobind --cmake_dir OUTPUT_VARIABLE nanobind_ROOT
                OUTPUT_STRIP_TRAILING_WHITESPACE COMMAND_ERROR_IS_FATAL ANY)
find_package(nanobind CONFIG REQUIRED)

nanobind_add_module(kiln-python NB_STATIC NB_SUPPRESS_WARNINGS Native.cpp)
target_link_libraries(kiln-python PRIVATE KilnApi)
target_link_options(kiln-python PRIVATE -fuse-ld=lld LINKER:--exclude-libs,ALL)
set_target_properties(nanobind-static PROPERTIES EXPORT_COMPILE_COMMANDS OFF)
target_compile_options(nanobind-static PRIVATE -w)

# The package as a wheel lays it out, made of links: put build/python on PYTHONPATH.
set(package ${CMAKE_CURRENT_BINARY_DIR}/kiln)
set_target_properties(kiln-python PROPERTIES OUTPUT_NAME _native LIBRARY_OUTPUT_DIRECTORY ${package})
file(MAKE_DIRECTORY ${package})
file(CREATE_LINK ${CMAKE_RUNTIME_OUTPUT_DIRECTORY} ${package}/bin SYMBOLIC)
file(GLOB members CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR}/kiln kiln/*.py*)
foreach(member IN LISTS members ITEMS autograd live pipelines)
  file(CREATE_LINK ${CMAKE_CURRENT_SOURCE_DIR}/kiln/${member} ${package}/${member} SYMBOLIC)
endforeach()
