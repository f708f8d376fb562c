add_subdirectory(graph)
add_subdirectory(kernel)
add_subdirectory(plan)
