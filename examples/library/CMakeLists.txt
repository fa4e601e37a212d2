cmake_minimum_required(VERSION 3.25)
project(escape_time LANGUAGES CXX)

find_package(rhoflow 0.1 REQUIRED)
add_executable(escape_time escape_time.cc)
target_link_libraries(escape_time PRIVATE rhoflow::rhoflow)
