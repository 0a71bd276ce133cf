# Headers are included as <maskwright/core/spec.h>, through links in the build folder. Each part has
# a folder of links to its own headers, and sees only those of the parts that it uses. Tests,
# examples and programs outside see all, through maskwright_headers.
set(MASKWRIGHT_INCLUDE_DIR ${PROJECT_BINARY_DIR}/include)
file(REMOVE_RECURSE ${MASKWRIGHT_INCLUDE_DIR})
file(MAKE_DIRECTORY ${MASKWRIGHT_INCLUDE_DIR}/all/maskwright ${MASKWRIGHT_INCLUDE_DIR}/first)
foreach(folder core data runtime eval models losses train export tasks cli tests)
  file(CREATE_LINK ${PROJECT_SOURCE_DIR}/${folder} ${MASKWRIGHT_INCLUDE_DIR}/all/maskwright/${folder}
    SYMBOLIC)
endforeach()

# LibTorch's include folder holds its own fmt. Linking the system's here puts that one first.
get_target_property(fmt_include fmt::fmt INTERFACE_INCLUDE_DIRECTORIES)
file(CREATE_LINK ${fmt_include}/fmt ${MASKWRIGHT_INCLUDE_DIR}/first/fmt SYMBOLIC)

add_library(maskwright_headers INTERFACE)
target_include_directories(maskwright_headers INTERFACE
  "$<BUILD_INTERFACE:${MASKWRIGHT_INCLUDE_DIR}/first;${MASKWRIGHT_INCLUDE_DIR}/all>")
target_compile_features(maskwright_headers INTERFACE cxx_std_20)

set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_CUDA_STANDARD 20)
set(CMAKE_BUILD_RPATH_USE_ORIGIN ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)

# Gives a target all our headers, our dependencies and our warnings.
function(maskwright_configure target)
  target_link_libraries(${target} PRIVATE maskwright_headers)
  maskwright_compile_options(${target})
endfunction()

function(maskwright_compile_options target)
  target_link_libraries(${target} PRIVATE maskwright_dependencies)
  target_compile_features(${target} PRIVATE cxx_std_20)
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
  if(target STREQUAL maskwright_ops)
    target_precompile_headers(${target} PRIVATE
      <ATen/ATen.h> <torch/autograd.h> <torch/nn/module.h> <torch/utils.h> <fmt/format.h>
      <filesystem> <future> <span>)
  else()
    target_precompile_headers(${target} REUSE_FROM maskwright_ops)
  endif()
endfunction()

# maskwright_part(NAME [LIBTORCH] FOLDERS ... [ONLY STEM ...] [USES PART ...])
# The object library maskwright_NAME, of those folders' files or of those named STEM. It
# can include its own headers, those of the parts that it uses and theirs, and no others.
function(maskwright_part name)
  cmake_parse_arguments(PART "LIBTORCH" "" "FOLDERS;ONLY;USES" ${ARGN})
  set(target maskwright_${name})
  add_library(${target} OBJECT)
  add_library(${target}_headers INTERFACE)
  set(links ${MASKWRIGHT_INCLUDE_DIR}/${name})
  target_include_directories(${target} PRIVATE ${MASKWRIGHT_INCLUDE_DIR}/first)
  target_include_directories(${target}_headers INTERFACE ${links})
  list(TRANSFORM PART_USES REPLACE "(.+)" "maskwright_\\1_headers")
  target_link_libraries(${target}_headers INTERFACE ${PART_USES})
  target_link_libraries(${target} PRIVATE ${target}_headers)
  if(NOT PART_ONLY)
    set(PART_ONLY *)
  endif()
  foreach(folder ${PART_FOLDERS})
    list(TRANSFORM PART_ONLY REPLACE "(.+)" "${PROJECT_SOURCE_DIR}/${folder}/\\1.*" OUTPUT_VARIABLE patterns)
    file(GLOB files CONFIGURE_DEPENDS ${patterns})
    set(protos)
    foreach(file ${files})
      if(file MATCHES "\\.(h|cuh)$")
        cmake_path(RELATIVE_PATH file BASE_DIRECTORY ${PROJECT_SOURCE_DIR} OUTPUT_VARIABLE header)
        cmake_path(GET header PARENT_PATH parent)
        file(MAKE_DIRECTORY ${links}/maskwright/${parent})
        file(CREATE_LINK ${file} ${links}/maskwright/${header} SYMBOLIC)
      elseif(file MATCHES "\\.proto$")
        list(APPEND protos ${file})
      elseif(file MATCHES "\\.cpp$" OR (MASKWRIGHT_CUDA AND file MATCHES "\\.cu$"))
        target_sources(${target} PRIVATE ${file})
      endif()
    endforeach()
    if(protos)
      # data/example.proto is included as <data/example.pb.h>.
      protobuf_generate(TARGET ${target} PROTOS ${protos} IMPORT_DIRS ${PROJECT_SOURCE_DIR}
        PROTOC_OUT_DIR ${PROJECT_BINARY_DIR}/generated)
      target_include_directories(${target} SYSTEM PRIVATE ${PROJECT_BINARY_DIR}/generated)
    endif()
  endforeach()
  maskwright_compile_options(${target})
  maskwright_forbid_warnings(${target})
  if(PART_LIBTORCH)
    maskwright_use_libtorch(${target})
  elseif(name STREQUAL core)
    target_precompile_headers(${target} PRIVATE <fmt/format.h> <nlohmann/json.hpp> <opencv2/core.hpp>
      <filesystem> <fstream> <future> <span>)
  elseif(NOT name MATCHES "^(kernels|hopper)$")
    target_precompile_headers(${target} REUSE_FROM maskwright_core)
  endif()
endfunction()
file(MAKE_DIRECTORY ${PROJECT_BINARY_DIR}/generated)

# maskwright_programs_from(FOLDER PREFIX P): each FOLDER/NAME.cpp becomes the program P-NAME. The one
# named runtime links only that library.
function(maskwright_programs_from folder)
  cmake_parse_arguments(PROGRAMS "" "PREFIX" "" ${ARGN})
  file(GLOB sources CONFIGURE_DEPENDS ${folder}/*.cpp)
  foreach(source ${sources})
    cmake_path(GET source STEM name)
    set(program ${PROGRAMS_PREFIX}-${name})
    if(name STREQUAL runtime)
      add_executable(${program} ${source})
      maskwright_configure(${program})
      target_link_libraries(${program} PRIVATE maskwright_runtime)
      continue()
    endif()
    # An executable's own sources get other flags than the shared precompiled header has.
    add_library(${program}-objects OBJECT ${source})
    maskwright_configure(${program}-objects)
    maskwright_use_libtorch(${program}-objects)
    add_executable(${program})
    target_link_libraries(${program} PRIVATE ${program}-objects maskwright maskwright_dependencies)
  endforeach()
endfunction()
