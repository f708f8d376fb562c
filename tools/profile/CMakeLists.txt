# Convert the device table and the HTML report's files into byte arrays for report/Assets.cpp.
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
# They are a separate library, so that editing the page recompiles nothing else.
add_library(KilnProfileAssets STATIC report/Assets.cpp ${embedded})
target_include_directories(KilnProfileAssets PRIVATE ${root})

kiln_library(KilnProfile KilnTrain KilnProfileAssets ${CMAKE_DL_LIBS})
