# Catch2 2 is one header; Catch2 3 is a library.
find_package(Catch2 REQUIRED)
include(Catch)
add_library(maskwright_test_main OBJECT support/main.cpp)
target_link_libraries(maskwright_test_main PUBLIC Catch2::Catch2)
target_compile_options(maskwright_test_main PRIVATE -O0)

# maskwright_tests(NAME [LIBTORCH] FOLDERS ...): the program test-NAME.
function(maskwright_tests name)
  cmake_parse_arguments(TESTS "LIBTORCH" "" "FOLDERS" ${ARGN})
  list(TRANSFORM TESTS_FOLDERS APPEND /*.cpp)
  file(GLOB sources CONFIGURE_DEPENDS ${TESTS_FOLDERS})
  set(target test-${name})
  add_library(${target}-objects OBJECT ${sources})
  maskwright_configure(${target}-objects)
  add_executable(${target})
  target_link_libraries(${target} PRIVATE ${target}-objects maskwright_test_main maskwright_dependencies)
  if(TESTS_LIBTORCH)
    maskwright_use_libtorch(${target}-objects)
    target_link_libraries(${target} PRIVATE maskwright)
    if(MASKWRIGHT_CUDA)
      find_library(MASKWRIGHT_CUDART cudart_static HINTS ${CMAKE_CUDA_IMPLICIT_LINK_DIRECTORIES} REQUIRED)
      target_link_libraries(${target} PRIVATE ${MASKWRIGHT_CUDART})
    endif()
    # So that LibTorch and the test share the statics of its inline functions: the sync debug mode.
    set_target_properties(${target} PROPERTIES ENABLE_EXPORTS ON)
  else()
    target_compile_options(${target}-objects PRIVATE -O0)
    target_link_libraries(${target} PRIVATE maskwright_base)
    if(name STREQUAL core)
      target_precompile_headers(${target}-objects PRIVATE
        support/catch.h <fmt/format.h> <nlohmann/json.hpp> <opencv2/core.hpp> <filesystem> <fstream>)
    else()
      target_precompile_headers(${target}-objects REUSE_FROM test-core-objects)
    endif()
  endif()
  add_test(NAME ${name} COMMAND ${target} "~[gpu]~[shared]" WORKING_DIRECTORY ${PROJECT_SOURCE_DIR})
  set_tests_properties(${name} PROPERTIES SKIP_RETURN_CODE 77)
  catch_discover_tests(${target} TEST_SPEC "[gpu],[shared]" TEST_PREFIX "${name}: "
    WORKING_DIRECTORY ${PROJECT_SOURCE_DIR} PROPERTIES SKIP_RETURN_CODE 77)
endfunction()

maskwright_tests(core FOLDERS core)
maskwright_tests(data FOLDERS data)
maskwright_tests(eval FOLDERS eval)
maskwright_tests(run FOLDERS train/run)
maskwright_tests(ops LIBTORCH FOLDERS core/ops)
maskwright_tests(models LIBTORCH FOLDERS models losses)
maskwright_tests(train LIBTORCH FOLDERS train)
maskwright_tests(export LIBTORCH FOLDERS export)

# The paths that a T4, A10, A100 or RTX card takes, on whatever GPU there is.
foreach(name ops train)
  add_test(NAME "${name}: as on an older GPU" COMMAND test-${name} "[gpu]"
    WORKING_DIRECTORY ${PROJECT_SOURCE_DIR})
  set_tests_properties("${name}: as on an older GPU" PROPERTIES SKIP_RETURN_CODE 77
    ENVIRONMENT MASKWRIGHT_WITHOUT=bf16,fusion,conditionals,hopper,ampere)
endforeach()

add_test(NAME "ops: as on a CPU without AVX-512" COMMAND test-ops "a trainer's 3 x 3*")
set_tests_properties("ops: as on a CPU without AVX-512" PROPERTIES ENVIRONMENT ATEN_CPU_CAPABILITY=avx2)

# Shows the tests in Python what the readers make of a file.
add_executable(test-dump data/dump/main.cpp)
maskwright_configure(test-dump)
target_compile_options(test-dump PRIVATE -O0)
target_link_libraries(test-dump PRIVATE maskwright_base)

# Small programs through which the Python tests reach what no verb shows.
add_executable(probe-report probes/report.cpp)
maskwright_configure(probe-report)
target_link_libraries(probe-report PRIVATE maskwright_base)
add_executable(probe-image probes/image.cpp)
maskwright_configure(probe-image)
target_link_libraries(probe-image PRIVATE maskwright_base)
foreach(name mask_rcnn backbone)
  string(REPLACE _ - probe probe-${name})
  add_library(${probe}-objects OBJECT probes/${name}.cpp)
  maskwright_configure(${probe}-objects)
  maskwright_use_libtorch(${probe}-objects)
  add_executable(${probe})
  target_link_libraries(${probe} PRIVATE ${probe}-objects maskwright)
endforeach()

if(MASKWRIGHT_FUZZ)
  add_subdirectory(fuzz)
endif()
