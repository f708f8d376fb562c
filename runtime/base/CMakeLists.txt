kiln_library(KilnBase fmt::fmt nlohmann_json::nlohmann_json Threads::Threads ${CMAKE_DL_LIBS})
# See FormatLibrary.cpp.
target_link_options(KilnBase INTERFACE LINKER:--as-needed)
