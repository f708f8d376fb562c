kiln_library(KilnBase fmt::fmt nlohmann_json::nlohmann_json Threads::Threads)
