find_package(fmt REQUIRED)
find_package(nlohmann_json REQUIRED)
find_package(Threads REQUIRED)

add_subdirectory(base)
add_subdirectory(pef)
add_subdirectory(device)
add_subdirectory(hub)
add_subdirectory(checkpoint)
