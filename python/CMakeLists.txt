find_package(Python 3.11 REQUIRED COMPONENTS Interpreter Development.Module)
execute_process(COMMAND ${Python_EXECUTABLE} -m nanobind --cmake_dir OUTPUT_VARIABLE nanobind_ROOT
                OUTPUT_STRIP_TRAILING_WHITESPACE COMMAND_ERROR_IS_FATAL ANY)
find_package(nanobind CONFIG REQUIRED)

# A wheel uses Python's stable ABI, for which nanobind leaves its own code to the package
# nanobind-backend. A plain build needs no such package.
if(SKBUILD_SABI_VERSION)
  nanobind_add_module(kiln-python BACKEND_MODULE nanobind_backend NB_SUPPRESS_WARNINGS Native.cpp)
else()
  nanobind_add_module(kiln-python NB_STATIC NB_SUPPRESS_WARNINGS Native.cpp)
  set_target_properties(nanobind-static PROPERTIES EXPORT_COMPILE_COMMANDS OFF)
  target_compile_options(nanobind-static PRIVATE -w)
endif()
target_link_libraries(kiln-python PRIVATE KilnApi)
target_link_options(kiln-python PRIVATE -fuse-ld=lld LINKER:--exclude-libs,ALL)

# The package as a wheel lays it out, made of links: put build/python on PYTHONPATH.
set(package ${CMAKE_CURRENT_BINARY_DIR}/kiln)
set_target_properties(kiln-python PROPERTIES OUTPUT_NAME _native LIBRARY_OUTPUT_DIRECTORY ${package})
file(MAKE_DIRECTORY ${package})
file(CREATE_LINK ${CMAKE_RUNTIME_OUTPUT_DIRECTORY} ${package}/bin SYMBOLIC)
file(GLOB members CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR}/kiln kiln/*.py*)
foreach(member IN LISTS members ITEMS autograd live pipelines sentences)
  file(CREATE_LINK ${CMAKE_CURRENT_SOURCE_DIR}/kiln/${member} ${package}/${member} SYMBOLIC)
endforeach()
