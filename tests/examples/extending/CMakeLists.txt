# The examples of docs/extending.md, as a user's project would build them.
cmake_minimum_required(VERSION 3.22)
project(extending LANGUAGES CXX)
find_package(maskwright 0.2 REQUIRED)

foreach(name convnext dice head)
  add_executable(${name} ../../../examples/${name}.cpp)
  target_link_libraries(${name} PRIVATE maskwright::maskwright)
  if(name STREQUAL convnext)
    target_precompile_headers(${name} PRIVATE <torch/nn/module.h>)
  else()
    target_precompile_headers(${name} REUSE_FROM convnext)
  endif()
endforeach()
