# A project that uses only the runtime of an installed Maskwright.
cmake_minimum_required(VERSION 3.22)
project(runtime_consumer LANGUAGES CXX)

find_package(maskwright 0.2 REQUIRED COMPONENTS runtime)
add_executable(example-runtime ../../../examples/runtime.cpp)
target_link_libraries(example-runtime PRIVATE maskwright::runtime)
