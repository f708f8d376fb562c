kiln_library(KilnMesh KilnDevice)

# A plug-in for each MPI that is installed. conda-forge can install only one of them at a time.
function(kiln_mpi_plugin name package macro)
  pkg_check_modules(${name} QUIET IMPORTED_TARGET ${package})
  if(${name}_FOUND)
    kiln_plugin(KilnMesh ${name} mpi/Plugin.cpp PkgConfig::${name})
    target_compile_definitions(${name} PRIVATE OMPI_SKIP_MPICXX MPICH_SKIP_MPICXX)
    target_compile_definitions(KilnMesh PRIVATE ${macro})
  endif()
endfunction()
kiln_mpi_plugin(KilnOpenMpiPlugin ompi-c KILN_HAS_OPEN_MPI)
kiln_mpi_plugin(KilnMpichPlugin mpich KILN_HAS_MPICH)
