# The examples of one release, given as RELEASE, built against an installed Maskwright.
cmake_minimum_required(VERSION 3.22)
project(released_examples LANGUAGES CXX)

string(REGEX MATCH "[0-9]+\\.[0-9]+" version ${RELEASE})
find_package(maskwright ${version} REQUIRED)
file(GLOB sources ${RELEASE}/examples/*.cpp)
foreach(source ${sources})
  cmake_path(GET source STEM name)
  add_executable(example-${name} ${source})
  target_link_libraries(example-${name} PRIVATE maskwright::maskwright)
endforeach()
