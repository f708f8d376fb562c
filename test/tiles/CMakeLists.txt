set(model ${CMAKE_CURRENT_BINARY_DIR}/Avx512Model.bc)
kiln_bitcode(${model} ${CMAKE_CURRENT_SOURCE_DIR}/Avx512Model.cpp -I${CMAKE_CURRENT_SOURCE_DIR}
             -Wno-psabi)
add_custom_target(KilnTileModel ALL DEPENDS ${model})
