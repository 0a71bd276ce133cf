# In a wheel, find_package(maskwright) takes OpenCV and fmt from the wheel, and LibTorch from the
# torch package.
cmake_path(SET maskwright_prefix NORMALIZE ${CMAKE_CURRENT_LIST_DIR}/../../..)

function(maskwright_import_bundled target pattern)
  if(NOT TARGET ${target})
    file(GLOB libraries ${maskwright_prefix}/lib/${pattern})
    add_library(${target} INTERFACE IMPORTED GLOBAL)
    target_include_directories(${target} INTERFACE ${maskwright_prefix}/include)
    target_link_libraries(${target} INTERFACE ${libraries})
  endif()
endfunction()
maskwright_import_bundled(maskwright::opencv libopencv_*)
maskwright_import_bundled(fmt::fmt libfmt*)

if(NOT MASKWRIGHT_TORCH_DIR)
  cmake_path(SET MASKWRIGHT_TORCH_DIR NORMALIZE ${maskwright_prefix}/../../torch)
  if(NOT EXISTS ${MASKWRIGHT_TORCH_DIR})
    execute_process(COMMAND python3 -c "import torch; print(torch.__path__[0], end='')"
      OUTPUT_VARIABLE MASKWRIGHT_TORCH_DIR ERROR_QUIET)
  endif()
endif()
