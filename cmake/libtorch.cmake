# Imports LibTorch as maskwright::libtorch, for this build and for find_package(maskwright).
# find_package(Torch) is no use here: on a CUDA build of LibTorch it aborts where there is no CUDA
# toolkit.
if(NOT EXISTS ${MASKWRIGHT_TORCH_DIR}/lib/libtorch_cpu.so)
  message(FATAL_ERROR
    "No LibTorch in '${MASKWRIGHT_TORCH_DIR}': run scripts/setup, or set MASKWRIGHT_TORCH_DIR")
endif()

add_library(maskwright::libtorch INTERFACE IMPORTED GLOBAL)
target_include_directories(maskwright::libtorch INTERFACE
  ${MASKWRIGHT_TORCH_DIR}/include ${MASKWRIGHT_TORCH_DIR}/include/torch/csrc/api/include)
target_link_libraries(maskwright::libtorch INTERFACE
  ${MASKWRIGHT_TORCH_DIR}/lib/libtorch_cpu.so ${MASKWRIGHT_TORCH_DIR}/lib/libc10.so)
if(MASKWRIGHT_CUDA)
  target_link_libraries(maskwright::libtorch INTERFACE
    ${MASKWRIGHT_TORCH_DIR}/lib/libtorch_cuda.so ${MASKWRIGHT_TORCH_DIR}/lib/libc10_cuda.so)
endif()

# Clang 18 changed how some template names are mangled, and LibTorch is built with GCC.
set(MASKWRIGHT_TORCH_OPTIONS
  "$<$<AND:$<COMPILE_LANG_AND_ID:CXX,Clang>,$<VERSION_GREATER_EQUAL:$<CXX_COMPILER_VERSION>,18>>:-fclang-abi-compat=17>")
target_compile_options(maskwright::libtorch INTERFACE ${MASKWRIGHT_TORCH_OPTIONS})
