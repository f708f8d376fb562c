add_subdirectory(artifact)
add_subdirectory(options)
add_subdirectory(decisions)
