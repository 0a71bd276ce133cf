# Imports LibTorch as maskwright::libtorch. find_package(Torch) is no use here: on a CUDA build of
# LibTorch it aborts where there is no CUDA toolkit.
set(MASKWRIGHT_TORCH_DIR "$ENV{MASKWRIGHT_TORCH_DIR}" CACHE PATH
  "LibTorch, or the folder of the torch Python package")
if(NOT EXISTS ${MASKWRIGHT_TORCH_DIR}/lib/libtorch_cpu.so)
  message(FATAL_ERROR "No LibTorch in '${MASKWRIGHT_TORCH_DIR}': set MASKWRIGHT_TORCH_DIR")
endif()

include(CheckLanguage)
check_language(CUDA)
set(cuda_found OFF)
if(CMAKE_CUDA_COMPILER AND EXISTS ${MASKWRIGHT_TORCH_DIR}/lib/libtorch_cuda.so)
  set(cuda_found ON)
endif()
option(MASKWRIGHT_CUDA "Build the CUDA kernels" ${cuda_found})

add_library(maskwright::libtorch INTERFACE IMPORTED GLOBAL)
target_include_directories(maskwright::libtorch INTERFACE
  ${MASKWRIGHT_TORCH_DIR}/include ${MASKWRIGHT_TORCH_DIR}/include/torch/csrc/api/include)
target_link_libraries(maskwright::libtorch INTERFACE
  ${MASKWRIGHT_TORCH_DIR}/lib/libtorch_cpu.so ${MASKWRIGHT_TORCH_DIR}/lib/libc10.so)

if(MASKWRIGHT_CUDA)
  if(NOT DEFINED CMAKE_CUDA_ARCHITECTURES)
    set(CMAKE_CUDA_ARCHITECTURES 90)
  endif()
  enable_language(CUDA)
  target_link_libraries(maskwright::libtorch INTERFACE
    ${MASKWRIGHT_TORCH_DIR}/lib/libtorch_cuda.so ${MASKWRIGHT_TORCH_DIR}/lib/libc10_cuda.so)
endif()
