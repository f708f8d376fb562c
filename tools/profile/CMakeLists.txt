# The device table and the parts of the page become the bytes that report/Assets.cpp includes.
set(root ${KILN_GENERATED_DIR}/profile)
file(MAKE_DIRECTORY ${root}/report)
foreach(asset devices.json report/page.html report/style.css report/elements.js report/charts.js
              report/measured.js report/predicted.js)
  add_custom_command(
    OUTPUT ${root}/${asset}.inc
    COMMAND ${CMAKE_COMMAND} -DINPUT=${CMAKE_CURRENT_SOURCE_DIR}/${asset}
            -DOUTPUT=${root}/${asset}.inc -P ${PROJECT_SOURCE_DIR}/cmake/EmbedBytes.cmake
    DEPENDS ${asset})
  list(APPEND embedded ${root}/${asset}.inc)
endforeach()
# A library of their own, so that editing the page compiles nothing else.
add_library(KilnProfileAssets STATIC report/Assets.cpp ${embedded})
target_include_directories(KilnProfileAssets PRIVATE ${root})

kiln_library(KilnProfile KilnTrain KilnProfileAssets ${CMAKE_DL_LIBS})
