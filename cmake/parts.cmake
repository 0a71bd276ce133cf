# Headers are included as <maskwright/core/spec.h>, through links in the build folder.
set(MASKWRIGHT_INCLUDE_DIR ${PROJECT_BINARY_DIR}/include)
file(MAKE_DIRECTORY ${MASKWRIGHT_INCLUDE_DIR}/maskwright)
foreach(folder core data eval models losses train export cli tests)
  file(CREATE_LINK ${PROJECT_SOURCE_DIR}/${folder} ${MASKWRIGHT_INCLUDE_DIR}/maskwright/${folder}
    SYMBOLIC)
endforeach()

# LibTorch's include folder holds its own fmt. Linking the system's here puts that one first.
get_target_property(fmt_include fmt::fmt INTERFACE_INCLUDE_DIRECTORIES)
file(CREATE_LINK ${fmt_include}/fmt ${MASKWRIGHT_INCLUDE_DIR}/fmt SYMBOLIC)

add_library(maskwright_headers INTERFACE)
target_include_directories(maskwright_headers INTERFACE $<BUILD_INTERFACE:${MASKWRIGHT_INCLUDE_DIR}>)
target_compile_features(maskwright_headers INTERFACE cxx_std_20)

set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_CUDA_STANDARD 20)
set(CMAKE_BUILD_RPATH_USE_ORIGIN ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)

# Gives a target our dependencies and warnings.
function(maskwright_configure target)
  target_link_libraries(${target} PRIVATE maskwright_dependencies)
  target_compile_options(${target} PRIVATE
    $<$<COMPILE_LANGUAGE:CXX>:-Wall -Wextra -Wno-missing-field-initializers>)
  # Clang 19 blames us for a deprecated call inside libstdc++ 12's std::stable_sort.
  target_compile_options(${target} PRIVATE
    $<$<COMPILE_LANG_AND_ID:CXX,Clang>:-Wno-deprecated-declarations>)
  # Without this, ccache cannot reuse Clang's precompiled headers.
  target_compile_options(${target} PRIVATE
    "$<$<COMPILE_LANG_AND_ID:CXX,Clang>:SHELL:-Xclang -fno-pch-timestamp>")
  if(MASKWRIGHT_CUDA)
    target_compile_definitions(${target} PRIVATE MASKWRIGHT_CUDA)
  endif()
endfunction()

function(maskwright_forbid_warnings target)
  if(MASKWRIGHT_WARNINGS_AS_ERRORS)
    target_compile_options(${target} PRIVATE $<$<COMPILE_LANGUAGE:CXX>:-Werror>)
  endif()
endfunction()

# Lets a target include LibTorch, through one precompiled header that all such targets share.
function(maskwright_use_libtorch target)
  target_link_libraries(${target} PRIVATE maskwright::libtorch)
  if(MASKWRIGHT_CUDA)
    target_include_directories(${target} SYSTEM PRIVATE ${CMAKE_CUDA_TOOLKIT_INCLUDE_DIRECTORIES})
  endif()
  # GCC 12 takes the empty storage of LibTorch's SmallVector for an uninitialized read.
  target_compile_options(${target} PRIVATE $<$<COMPILE_LANG_AND_ID:CXX,GNU>:-Wno-maybe-uninitialized>)
  # This code only queues kernels, so more optimization buys nothing but compile time.
  target_compile_options(${target} PRIVATE $<$<CONFIG:Release>:-O1>)
  if(target STREQUAL maskwright_tensor)
    target_precompile_headers(${target} PRIVATE
      <ATen/ATen.h> <torch/autograd.h> <torch/nn/module.h> <torch/utils.h> <fmt/format.h>
      <filesystem> <future> <span>)
  else()
    target_precompile_headers(${target} REUSE_FROM maskwright_tensor)
  endif()
endfunction()

# maskwright_part(NAME [LIBTORCH] FOLDERS ...): the object library of those folders' sources.
function(maskwright_part name)
  cmake_parse_arguments(PART "LIBTORCH" "" "FOLDERS" ${ARGN})
  set(target maskwright_${name})
  add_library(${target} OBJECT)
  foreach(folder ${PART_FOLDERS})
    file(GLOB sources CONFIGURE_DEPENDS ${folder}/*.cpp)
    file(GLOB protos CONFIGURE_DEPENDS ${folder}/*.proto)
    file(GLOB kernels CONFIGURE_DEPENDS ${folder}/*.cu)
    target_sources(${target} PRIVATE ${sources})
    if(MASKWRIGHT_CUDA)
      target_sources(${target} PRIVATE ${kernels})
    endif()
    if(protos)
      # data/example.proto is included as <data/example.pb.h>.
      protobuf_generate(TARGET ${target} PROTOS ${protos} IMPORT_DIRS ${PROJECT_SOURCE_DIR}
        PROTOC_OUT_DIR ${PROJECT_BINARY_DIR}/generated)
      target_include_directories(${target} SYSTEM PRIVATE ${PROJECT_BINARY_DIR}/generated)
    endif()
  endforeach()
  maskwright_configure(${target})
  maskwright_forbid_warnings(${target})
  if(PART_LIBTORCH)
    maskwright_use_libtorch(${target})
  elseif(name STREQUAL core)
    target_precompile_headers(${target} PRIVATE <fmt/format.h> <nlohmann/json.hpp> <opencv2/core.hpp>
      <filesystem> <fstream> <future> <span>)
  elseif(NOT name STREQUAL kernels)
    target_precompile_headers(${target} REUSE_FROM maskwright_core)
  endif()
endfunction()
file(MAKE_DIRECTORY ${PROJECT_BINARY_DIR}/generated)

# maskwright_programs_from(FOLDER PREFIX P): each FOLDER/NAME.cpp becomes the program P-NAME.
function(maskwright_programs_from folder)
  cmake_parse_arguments(PROGRAMS "" "PREFIX" "" ${ARGN})
  file(GLOB sources CONFIGURE_DEPENDS ${folder}/*.cpp)
  foreach(source ${sources})
    cmake_path(GET source STEM name)
    set(program ${PROGRAMS_PREFIX}-${name})
    # An executable's own sources get other flags than the shared precompiled header has.
    add_library(${program}-objects OBJECT ${source})
    maskwright_configure(${program}-objects)
    maskwright_use_libtorch(${program}-objects)
    add_executable(${program})
    target_link_libraries(${program} PRIVATE ${program}-objects maskwright maskwright_dependencies)
  endforeach()
endfunction()
