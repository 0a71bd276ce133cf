# Chooses the LibTorch, whether to use CUDA, and the cards to compile for.
set(MASKWRIGHT_TORCH_DIR "" CACHE PATH "LibTorch, or the folder of the torch Python package")
if(NOT MASKWRIGHT_TORCH_DIR)
  # The second is where scripts/setup puts it.
  file(GLOB installed $ENV{HOME}/.cache/maskwright/venv/lib/python*/site-packages/torch)
  set(candidates $ENV{MASKWRIGHT_TORCH_DIR} ${installed})
  list(POP_FRONT candidates torch_dir)
  set_property(CACHE MASKWRIGHT_TORCH_DIR PROPERTY VALUE "${torch_dir}")
endif()

if(NOT DEFINED MASKWRIGHT_CUDA OR MASKWRIGHT_CUDA STREQUAL "")
  unset(MASKWRIGHT_CUDA CACHE)
  include(CheckLanguage)
  check_language(CUDA)
  set(cuda_found OFF)
  if(CMAKE_CUDA_COMPILER AND EXISTS ${MASKWRIGHT_TORCH_DIR}/lib/libtorch_cuda.so)
    set(cuda_found ON)
  endif()
  option(MASKWRIGHT_CUDA "Build the CUDA kernels" ${cuda_found})
endif()
if(NOT MASKWRIGHT_CUDA)
  message(STATUS "Maskwright: building for the CPU only")
  return()
endif()

if(MASKWRIGHT_ALL_GPUS)
  set(CMAKE_CUDA_ARCHITECTURES 75-real 80-real 86-real 89-real 90-real 100-real 120)
elseif(NOT DEFINED CMAKE_CUDA_ARCHITECTURES AND NOT DEFINED ENV{CUDAARCHS})
  execute_process(COMMAND nvidia-smi --query-gpu=compute_cap --format=csv,noheader
    OUTPUT_VARIABLE cards RESULT_VARIABLE failed ERROR_QUIET)
  if(failed)
    # Ampere's code, with the PTX from which the driver compiles for any later card.
    set(cards 8.0)
  endif()
  string(REPLACE "." "" cards "${cards}")
  string(REGEX MATCHALL "[0-9]+" CMAKE_CUDA_ARCHITECTURES "${cards}")
  list(REMOVE_DUPLICATES CMAKE_CUDA_ARCHITECTURES)
endif()
enable_language(CUDA)
message(STATUS "Maskwright: building for the CPU and CUDA architectures ${CMAKE_CUDA_ARCHITECTURES}")

# CMake before 3.25.2 does not know that nvcc has C++20.
set(CMAKE_CUDA20_STANDARD_COMPILE_OPTION -std=c++20)
set(CMAKE_CUDA20_EXTENSION_COMPILE_OPTION -std=c++20)
