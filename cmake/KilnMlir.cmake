# Finds MLIR, and builds the libraries that use it and the reference pages of their ops and passes.

if(KILN_PORTABLE)
  # MLIR's and LLD's CMake packages lead to the shared libraries, which need a recent libstdc++ and
  # hold every target. lld takes what is used from the archives, in any order.
  find_package(LLVM REQUIRED CONFIG)
  find_package(LLD REQUIRED CONFIG)
  set(MLIR_INCLUDE_DIRS ${LLVM_INCLUDE_DIRS})
  file(GLOB mlir_libraries ${LLVM_LIBRARY_DIR}/libMLIR*.a ${LLVM_LIBRARY_DIR}/libLLVM*.a)
  list(APPEND mlir_libraries LLVMSupport)
  set_property(TARGET lldCommon PROPERTY INTERFACE_LINK_LIBRARIES KilnMlir)
  set_property(TARGET lldELF PROPERTY INTERFACE_LINK_LIBRARIES lldCommon)
else()
  find_package(MLIR REQUIRED CONFIG HINTS /usr/lib/llvm-22/lib/cmake/mlir)
  set(mlir_libraries MLIR LLVM)
endif()
if(NOT LLVM_VERSION_MAJOR EQUAL 22)
  message(FATAL_ERROR "Kiln needs MLIR 22 and found ${LLVM_VERSION}. Run tools/setup.")
endif()
find_program(KILN_TABLEGEN mlir-tblgen HINTS ${LLVM_TOOLS_BINARY_DIR} REQUIRED)

add_library(KilnMlir INTERFACE)
target_include_directories(KilnMlir SYSTEM INTERFACE ${LLVM_INCLUDE_DIRS} ${MLIR_INCLUDE_DIRS})
target_link_libraries(KilnMlir INTERFACE ${mlir_libraries})
# A compile spends its time inside MLIR and LLVM, so more optimisation would only slow the build.
target_compile_options(KilnMlir INTERFACE -O1)

file(CONFIGURE OUTPUT ${KILN_GENERATED_DIR}/MlirHeaders.cpp CONTENT "")
add_library(KilnMlirHeaders OBJECT ${KILN_GENERATED_DIR}/MlirHeaders.cpp)
target_link_libraries(KilnMlirHeaders PRIVATE KilnMlir)
target_precompile_headers(KilnMlirHeaders PRIVATE
  <mlir/Dialect/Arith/IR/Arith.h>
  <mlir/Dialect/Func/IR/FuncOps.h>
  <mlir/Dialect/LLVMIR/LLVMDialect.h>
  <mlir/Dialect/Linalg/IR/Linalg.h>
  <mlir/Dialect/Math/IR/Math.h>
  <mlir/Dialect/SCF/IR/SCF.h>
  <mlir/Dialect/Tensor/IR/Tensor.h>
  <mlir/Dialect/Vector/IR/VectorOps.h>
  <mlir/IR/DialectImplementation.h>
  <mlir/Pass/PassManager.h>)

# Links `target` with MLIR and gives it the precompiled headers.
function(kiln_use_mlir target)
  target_link_libraries(${target} PUBLIC KilnMlir)
  target_precompile_headers(${target} REUSE_FROM KilnMlirHeaders)
endfunction()

# kiln_tablegen(<target> <source.td> <output> <generator flag>...): a file that the target and its
# dependants include by the current directory's path.
function(kiln_tablegen target source output)
  file(RELATIVE_PATH directory ${PROJECT_SOURCE_DIR} ${CMAKE_CURRENT_SOURCE_DIR})
  set(root ${KILN_GENERATED_DIR}/${target})
  set(path ${root}/${directory}/${output})
  file(MAKE_DIRECTORY ${root}/${directory})
  list(TRANSFORM MLIR_INCLUDE_DIRS PREPEND -I OUTPUT_VARIABLE includes)
  add_custom_command(
    OUTPUT ${path}
    COMMAND ${KILN_TABLEGEN} ${ARGN} ${includes} -I${PROJECT_SOURCE_DIR} --write-if-changed
            ${CMAKE_CURRENT_SOURCE_DIR}/${source} -o ${path} -d ${path}.d
    DEPENDS ${source}
    DEPFILE ${path}.d)
  target_sources(${target} PRIVATE ${path})
  target_include_directories(${target} SYSTEM PUBLIC ${root})
endfunction()

# kiln_dialect(<Name> [<dependency>...]): the library Kiln<Name>Dialect, from <Name>Ops.td.
function(kiln_dialect name)
  set(target Kiln${name}Dialect)
  string(TOLOWER ${name} dialect)
  kiln_library(${target} ${ARGN})
  kiln_use_mlir(${target})
  set(extensions h cpp)
  set(parts decls defs)
  foreach(extension part IN ZIP_LISTS extensions parts)
    set(suffix ${extension}.inc)
    kiln_tablegen(${target} ${name}Ops.td Dialect.${suffix} -gen-dialect-${part} -dialect=${dialect})
    kiln_tablegen(${target} ${name}Ops.td Ops.${suffix} -gen-op-${part})
    kiln_tablegen(${target} ${name}Base.td Enums.${suffix} -gen-enum-${part})
    kiln_tablegen(${target} ${name}Base.td Interfaces.${suffix} -gen-op-interface-${part})
    kiln_tablegen(${target} ${name}Base.td Attributes.${suffix} -gen-attrdef-${part}
                  -attrdefs-dialect=${dialect})
    kiln_tablegen(${target} ${name}Base.td Types.${suffix} -gen-typedef-${part}
                  -typedefs-dialect=${dialect})
  endforeach()
endfunction()

# kiln_reference_page(<name> <source.td> [<option>...]): build/generated/reference/<name>.md, which
# is added to the list `reference_pages`. The options go to WriteReference.cmake.
function(kiln_reference_page name source)
  set(page ${KILN_GENERATED_DIR}/reference/${name}.md)
  set(script ${PROJECT_SOURCE_DIR}/cmake/WriteReference.cmake)
  set(directories ${MLIR_INCLUDE_DIRS} ${PROJECT_SOURCE_DIR})
  list(TRANSFORM directories PREPEND -I OUTPUT_VARIABLE includes)
  file(GLOB_RECURSE definitions CONFIGURE_DEPENDS dialects/*.td passes/*.td)
  add_custom_command(
    OUTPUT ${page}
    COMMAND ${CMAKE_COMMAND} "-DTABLEGEN=${KILN_TABLEGEN};${includes}"
            -DSOURCE=${PROJECT_SOURCE_DIR}/${source} -DOUTPUT=${page} ${ARGN} -P ${script}
    DEPENDS ${definitions} ${script}
    VERBATIM)
  set(reference_pages ${reference_pages} ${page} PARENT_SCOPE)
endfunction()

kiln_reference_page(graph dialects/graph/GraphOps.td -DDIALECT=graph)
kiln_reference_page(kernel dialects/kernel/KernelOps.td -DDIALECT=kernel)
kiln_reference_page(plan dialects/plan/PlanOps.td -DDIALECT=plan)
kiln_reference_page(passes passes/Passes.td)

# Every build writes the pages, and a test compares them with the committed ones. Only the target
# `reference` changes the source tree.
add_custom_target(KilnReferencePages ALL DEPENDS ${reference_pages})
add_custom_target(reference
  COMMAND ${CMAKE_COMMAND} -E copy ${reference_pages} ${PROJECT_SOURCE_DIR}/docs/reference)
add_dependencies(reference KilnReferencePages)
