# Builds against an installed Kiln: cmake -S examples/c -B out && cmake --build out
cmake_minimum_required(VERSION 3.25)
project(KilnExample LANGUAGES C)

find_package(Kiln 0.1 REQUIRED)
find_package(Threads REQUIRED)

add_executable(answer answer.c)
target_link_libraries(answer PRIVATE Kiln::kiln Threads::Threads)
