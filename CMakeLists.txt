cmake_minimum_required(VERSION 3.22)
project(maskwright VERSION 0.2.0 LANGUAGES C CXX)

option(MASKWRIGHT_TESTS "Build the tests, examples and benchmarks" ${PROJECT_IS_TOP_LEVEL})
option(MASKWRIGHT_WARNINGS_AS_ERRORS "Fail on compiler warnings in source files" OFF)
option(MASKWRIGHT_ALL_GPUS "Compile for every card from Turing to Blackwell" OFF)
option(MASKWRIGHT_FUZZ "Build the libFuzzer targets" OFF)
if(PROJECT_IS_TOP_LEVEL AND NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release)
endif()

include(cmake/dependencies.cmake)
include(cmake/toolchain.cmake)
include(cmake/libtorch.cmake)
include(cmake/parts.cmake)

# Parts without LibTorch: they compile quickly, and protobuf never meets LibTorch's copy of it.
maskwright_part(core FOLDERS core core/spec)
maskwright_part(data FOLDERS data data/*)
maskwright_part(eval FOLDERS eval eval/*)
maskwright_part(kernels FOLDERS core/ops/kernels)
maskwright_part(run FOLDERS train/run)
maskwright_part(onnx FOLDERS export/onnx)
include(cmake/onnxruntime.cmake)
target_compile_options(maskwright_kernels PRIVATE
  $<$<COMPILE_LANGUAGE:CUDA>:--expt-relaxed-constexpr --extended-lambda>)

maskwright_part(tensor LIBTORCH FOLDERS core/ops models models/* losses train export export/prune)

# LibTorch holds Gloo and links NCCL, but its headers for them need those libraries' own.
find_path(MASKWRIGHT_GLOO_INCLUDE gloo/context.h HINTS ${MASKWRIGHT_TORCH_DIR}/include REQUIRED)
find_path(MASKWRIGHT_NCCL_INCLUDE nccl.h HINTS ${MASKWRIGHT_TORCH_DIR}/../nvidia/nccl/include)
set(collective_includes ${MASKWRIGHT_GLOO_INCLUDE})
if(MASKWRIGHT_CUDA AND MASKWRIGHT_NCCL_INCLUDE)
  list(APPEND collective_includes ${MASKWRIGHT_NCCL_INCLUDE})
  set_source_files_properties(train/group.cpp PROPERTIES COMPILE_DEFINITIONS MASKWRIGHT_NCCL)
endif()
# Naming /usr/include would put it before the C++ library's own headers.
list(REMOVE_ITEM collective_includes ${CMAKE_CXX_IMPLICIT_INCLUDE_DIRECTORIES})
set_source_files_properties(train/group.cpp PROPERTIES INCLUDE_DIRECTORIES "${collective_includes}")

# What maskwright-score and the tests of formats link.
add_library(maskwright_base STATIC)
target_link_libraries(maskwright_base
  PRIVATE maskwright_core maskwright_data maskwright_eval maskwright_run
  PUBLIC maskwright_dependencies)

add_library(maskwright SHARED)
add_library(maskwright::maskwright ALIAS maskwright)
target_link_libraries(maskwright
  PRIVATE maskwright_core maskwright_data maskwright_eval maskwright_kernels maskwright_run
          maskwright_onnx maskwright_tensor maskwright_dependencies
  PUBLIC maskwright_headers maskwright::libtorch maskwright::opencv fmt::fmt)
set_target_properties(maskwright PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)

# All that is installed.
add_custom_target(maskwright_programs)
add_subdirectory(cli)
include(cmake/install.cmake)

if(MASKWRIGHT_TESTS)
  enable_testing()
  add_subdirectory(tests)
  maskwright_programs_from(examples PREFIX example)
  maskwright_programs_from(bench PREFIX bench)
endif()
