kiln_library(KilnPtx fmt::fmt)
set_target_properties(KilnPtx PROPERTIES POSITION_INDEPENDENT_CODE ON)
# Optimised in every build. Contraction is off, because mul and add must each round.
target_compile_options(KilnPtx PUBLIC -O2 -ffp-contract=off -fno-math-errno
                       PRIVATE -fno-unroll-loops -fno-semantic-interposition)
if(CMAKE_SYSTEM_PROCESSOR STREQUAL x86_64)
  # Without FMA and F16C, every lane's operation would be a call.
  target_compile_options(KilnPtx PUBLIC -march=x86-64-v3)
endif()
