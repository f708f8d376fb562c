kiln_library(KilnCuda KilnCollectives ${CMAKE_DL_LIBS})
