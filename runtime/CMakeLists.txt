# The runtime also goes into a shared library.
set(CMAKE_POSITION_INDEPENDENT_CODE ON)

add_subdirectory(base)
add_subdirectory(pef)
add_subdirectory(device)
add_subdirectory(mesh)
add_subdirectory(io)
add_subdirectory(engine)
add_subdirectory(tasks)
add_subdirectory(train)
add_subdirectory(api)
