add_subdirectory(options)
add_subdirectory(decisions)
