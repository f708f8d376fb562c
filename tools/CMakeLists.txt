add_subdirectory(peak)
