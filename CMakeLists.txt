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

# Parts without LibTorch compile quickly, and in them protobuf never meets LibTorch's copy of it.
# These make libmaskwright_runtime.
maskwright_part(core FOLDERS core core/io core/spec)
maskwright_part(onnx FOLDERS core/onnx USES core)
maskwright_part(image FOLDERS data/image data/video USES core)
maskwright_part(masks FOLDERS data/masks USES core)
maskwright_part(prediction FOLDERS runtime runtime/onnx USES image masks onnx)
maskwright_part(task_outputs FOLDERS tasks/* ONLY traits outputs USES prediction)
set(runtime_parts core onnx image masks prediction task_outputs)
include(cmake/onnxruntime.cmake)
include(cmake/fonts.cmake)

maskwright_part(hub FOLDERS core/hub USES core)
maskwright_part(unicode FOLDERS core/unicode USES core)
maskwright_part(data USES image masks unicode
  FOLDERS data data/check data/convert data/formats data/json data/labels data/loading data/semantic data/sets
          data/shards)
maskwright_part(eval FOLDERS eval eval/answers eval/report USES data prediction)
maskwright_part(run FOLDERS train/run train/run/log USES eval hub)
maskwright_part(task_data FOLDERS tasks/* USES run
  ONLY batches data doubts figures fit_anchors limits page presets recipe scenes scoring sizes)
set(data_parts hub unicode data eval run task_data)

maskwright_part(kernels FOLDERS core/ops/kernels USES core)
target_compile_options(maskwright_kernels PRIVATE
  $<$<COMPILE_LANGUAGE:CUDA>:--expt-relaxed-constexpr --extended-lambda>
  # These let the lanes of the CPU twins become vectors.
  $<$<COMPILE_LANGUAGE:CXX>:-fno-math-errno -fno-trapping-math>
  $<$<AND:$<COMPILE_LANGUAGE:CXX>,$<CONFIG:Release>>:-O3>)
# Its instructions exist on Hopper alone, whatever cards the rest is compiled for.
maskwright_part(hopper FOLDERS core/ops/kernels/hopper USES kernels)
target_sources(maskwright_hopper PRIVATE core/ops/kernels/hopper/convolution.h)  # Never empty.
set_target_properties(maskwright_hopper PROPERTIES CUDA_ARCHITECTURES OFF LINKER_LANGUAGE CXX)
target_compile_options(maskwright_hopper PRIVATE
  $<$<COMPILE_LANGUAGE:CUDA>:--expt-relaxed-constexpr -gencode=arch=compute_90a,code=sm_90a>)
maskwright_part(ops LIBTORCH FOLDERS core/ops core/ops/detection core/ops/graph core/ops/maps
  USES hopper)
maskwright_part(losses LIBTORCH FOLDERS losses USES ops)
maskwright_part(models LIBTORCH FOLDERS models models/* USES losses onnx hub unicode)
maskwright_part(export LIBTORCH FOLDERS export export/* USES models eval)
maskwright_part(train LIBTORCH FOLDERS train USES export run)
maskwright_part(task_models LIBTORCH FOLDERS tasks/* ONLY export model objective packing USES train)
set(tensor_parts kernels ops losses models export train task_models)
if(MASKWRIGHT_CUDA)
  list(APPEND tensor_parts hopper)
endif()
foreach(parts runtime_parts data_parts tensor_parts)
  list(TRANSFORM ${parts} PREPEND maskwright_)
endforeach()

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
target_link_libraries(maskwright_base PRIVATE ${runtime_parts} ${data_parts} PUBLIC maskwright_dependencies)

add_library(maskwright_runtime SHARED)
add_library(maskwright::runtime ALIAS maskwright_runtime)
target_link_libraries(maskwright_runtime PRIVATE ${runtime_parts} maskwright_dependencies
  PUBLIC maskwright_headers maskwright::opencv fmt::fmt)
target_link_options(maskwright_runtime PRIVATE LINKER:--no-undefined)

add_library(maskwright SHARED)
add_library(maskwright::maskwright ALIAS maskwright)
target_link_libraries(maskwright PRIVATE ${data_parts} ${tensor_parts} maskwright_dependencies
  PUBLIC maskwright_runtime maskwright::libtorch)
set_target_properties(maskwright maskwright_runtime PROPERTIES
  LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)
set_target_properties(maskwright_runtime PROPERTIES EXPORT_NAME runtime)

# All that is installed.
add_custom_target(maskwright_programs)
add_subdirectory(cli)
include(cmake/install.cmake)
add_subdirectory(python)

if(MASKWRIGHT_TESTS)
  enable_testing()
  add_subdirectory(tests)
  maskwright_programs_from(examples PREFIX example)
  maskwright_programs_from(bench PREFIX bench)
endif()
